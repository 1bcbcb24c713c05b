"""The documents that `openapi` in scenario.yaml names."""

import os
from pathlib import Path

from harness.load.documents import load_plain
from harness.load.layout import Layout
from harness.load.mounts import local_paths
from harness.load.project import Project
from harness.model.errors import Problems, suggestion
from harness.model.resources import TestPlan
from harness.model.template import is_template
from harness.openapi.document import read_api
from harness.openapi.model import Api


def load_apis(project: Project, layout: Layout, tests: TestPlan) -> dict[str, Api]:
    problems, apis = Problems(), {}
    boundaries = {service.id: service.kind for service in tests.services}
    services = _services(project, layout)
    # Of the layer that has the setting.
    directory = Path(layout.problem("", "openapi").file or "").parent
    for key, written in layout.settings.openapi.items():
        file, complaint = Path(os.path.normpath(directory / written)), None
        if services is not None and key not in services and key not in boundaries:
            remedy = suggestion(key, {*services, *boundaries})
            complaint = f"'{key}' is neither a Compose service nor a boundary of environment.yaml; {remedy}"
        elif boundaries.get(key, "http") != "http" and key not in (services or ()):
            complaint = f"'{key}' is a {boundaries[key]} boundary, and OpenAPI describes HTTP; remove it here"
        elif is_template(written):
            continue
        elif "://" in written:
            complaint = f"'{written}' is never fetched; save the document in the repository, and give its path"
        elif not file.is_file():
            complaint = f"there is no file {file}; give a path that is relative to this one"
        if complaint:
            problems.append(layout.problem(complaint, "openapi", key))
            continue
        with problems.gathering():
            apis[key] = read_api(file, load_plain, project.root)
    problems.refuse_if_any()
    return apis


def _services(project: Project, layout: Layout) -> set[str] | None:
    """None where only the run can tell."""
    included = [path for path in local_paths(project, layout) if path.kind == "include"]
    if (layout.has_services and not layout.compose_files) or any(not path.candidates for path in included):
        return None
    files = [*layout.compose_files, *(file for path in included for file in path.candidates if file.is_file())]
    models = [model for file in files if isinstance(model := load_plain(file).value, dict)]
    return {name for model in models if isinstance(model.get("services"), dict) for name in model["services"]}
