"""run, down, clean, list and doctor."""

import sys
from typing import Any

import click

from harness.cli import options

# Not imported from the model, which `--help` does not load.
_PHASES = ("up", "run_workload", "verify", "collect", "down")


@click.command()
@click.argument("ids", nargs=-1)
@options.selecting
@click.option("--jobs", "-j", type=options.POSITIVE, metavar="N", help="Scenarios to run at once.")
@click.option("--test-jobs", type=options.POSITIVE, default=1, metavar="N", help="Tests to run at once in each.")
@click.option("--repeat", type=options.POSITIVE, default=1, metavar="N", help="Run each N times. Any failure is red.")
@click.option("--keep", is_flag=True, help="Leave the stack up, until `harness down`.")
@click.option("--phase", "phases", type=click.Choice(_PHASES), multiple=True, help="Only this phase, on a kept run.")
@click.option("--test", "tests", multiple=True, metavar="NAME", help="Only these Tests, on the kept stack if any.")
@click.option("--watch", is_flag=True, help="Keep the stack, and run again whenever a file changes.")
@click.option("--no-build", is_flag=True, help="Use the images that were built before.")
@options.repo_root
@options.as_json
def run(
    jobs: int | None,
    test_jobs: int,
    repeat: int,
    keep: bool,
    phases: tuple[str, ...],
    tests: tuple[str, ...],
    watch: bool,
    no_build: bool,
    repo_root: str | None,
    as_json: bool,
    **choice: Any,
) -> None:
    """Run scenarios from start to verdict."""
    if not any(choice[key] for key in ("ids", "suites", "tags", "everything", "changed_since")):
        raise click.UsageError("say what to run: an id, --suite, --tag or --all (`harness list` shows the ids)")
    if repeat > 1 and (keep or phases):
        raise click.UsageError("--repeat does not go with --keep or --phase")
    if watch and (len(choice["ids"]) != 1 or repeat > 1 or phases or as_json):
        raise click.UsageError("--watch takes one id, and does not go with --repeat, --phase or --json")
    from harness.cli.runs import run_and_show
    from harness.run.batch import Options
    from harness.run.selection import Selection

    # Tab completion gives a path.
    choice["ids"] = [name.rstrip("/").rpartition("scenarios/")[2] for name in choice["ids"]]
    wanted = Options(jobs, test_jobs, repeat, keep, phases, build=not no_build, tests=tests)
    if watch:
        from harness.cli import watch as watching

        sys.exit(watching.watch(repo_root, choice["ids"][0], wanted))
    sys.exit(run_and_show(repo_root, Selection(**choice), wanted, as_json=as_json))


@click.command()
@click.argument("scenario", metavar="[ID]", required=False)
@options.repo_root
def down(scenario: str | None, repo_root: str | None) -> None:
    """Remove a kept or killed run; without an id, all of this repository's."""
    from harness.load.project import Project
    from harness.owner.client import bring_down

    _end_removal(*bring_down(Project.find(repo_root), scenario))


def _end_removal(removed: list[str], failures: list[str]) -> None:
    from harness.cli.output import say
    from harness.model.errors import RunError

    if removed or not failures:
        say("\n".join(f"removed {name}" for name in removed) or "there was nothing to remove")
    if failures:
        raise RunError("\n".join(failures))


@click.command()
def clean() -> None:
    """Remove all that dead runs left. Live and kept runs stay."""
    from harness.owner import reaper

    _end_removal(*reaper.clean())


@click.command("list")
@options.selecting
@options.repo_root
@options.as_json
def list_scenarios(repo_root: str | None, as_json: bool, **choice: Any) -> None:
    """List scenarios."""
    import os

    from harness.load.layout import all_layouts
    from harness.load.project import Project

    project = Project.find(repo_root)
    layouts = all_layouts(project)
    if any(choice.values()):
        from harness.run.selection import Selection, choose

        chosen = choose(project, Selection(**choice))
        layouts = [layout for layout in layouts if layout.id in chosen]
    if os.environ.get("GITHUB_OUTPUT"):
        import json

        from harness.report.actions import set_outputs

        set_outputs(scenarios=json.dumps([layout.id for layout in layouts]))
    rows = [(one.id, one.family, one.settings.tags, " ".join(one.settings.description.split())) for one in layouts]
    if as_json:
        from harness.cli.output import print_json

        print_json([dict(zip(("id", "family", "tags", "description"), row, strict=True)) for row in rows])
    elif rows:
        from harness.report.columns import columns

        click.echo(columns([[name, family, ",".join(tags), about] for name, family, tags, about in rows]))


@click.command()
@options.repo_root
@options.as_json
def doctor(repo_root: str | None, as_json: bool) -> None:
    """Say what this machine lacks, and the command that fixes it."""
    from harness.cli.output import print_json, say
    from harness.load.project import Project
    from harness.run.doctor import examine

    checks = examine(Project.nearest(repo_root))
    if as_json:
        print_json([check._asdict() for check in checks])
    for check in checks:
        mark = "ok     " if check.ok else "MISSING" if check.needed else "absent "
        say(f"{mark} {check.name}: {check.detail}" + ("" if check.ok else f"\n        fix: {check.fix}"), err=as_json)
    sys.exit(any(check.needed and not check.ok for check in checks))
