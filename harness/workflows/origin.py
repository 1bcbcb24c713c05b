"""Where this copy of the harness came from, as a pip requirement."""

import json
import re
import subprocess
from importlib.metadata import distribution
from pathlib import Path
from urllib.parse import unquote, urlsplit

from harness.model.errors import Refused


def own_requirement(repository: Path) -> str:
    origin = json.loads(distribution("scenario-harness").read_text("direct_url.json") or "{}")
    if not origin:
        raise Refused.because(
            "cannot tell where this copy of the harness came from; set github.install in harness.yaml"
        )
    if vcs := origin.get("vcs_info"):
        return f"{vcs['vcs']}+{origin['url']}@{vcs['commit_id']}"
    if not origin["url"].startswith("file:"):
        return str(origin["url"])
    path = Path(unquote(urlsplit(origin["url"]).path))
    if path.is_relative_to(repository):
        return f"./{path.relative_to(repository)}".removesuffix("/.")
    return _public_clone(path) or str(origin["url"])


def _public_clone(checkout: Path) -> str | None:
    """Without any user and password in its address."""
    if not (checkout / ".git").exists():
        return None
    url, commit = (
        subprocess.run(["git", "-C", checkout, *question], capture_output=True, text=True, check=False).stdout.strip()
        for question in (("remote", "get-url", "origin"), ("rev-parse", "HEAD"))
    )
    found = re.fullmatch(r"(?:(?:https|ssh)://(?:[^@/]*@)?|git@)([^/:]+)[/:](.+)", url)
    return f"git+https://{found[1]}/{found[2]}@{commit}" if found else None
