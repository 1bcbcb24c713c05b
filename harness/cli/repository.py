"""validate, workflows, init, new and report."""

import sys

import click

from harness.cli import options


@click.command()
@click.argument("files", nargs=-1)
@click.option("--scenario-id", metavar="ID", help="Only this scenario, and its wiring.")
@options.repo_root
@options.as_json
def validate(files: tuple[str, ...], scenario_id: str | None, repo_root: str | None, as_json: bool) -> None:
    """Check the repository and its wiring, or the named files."""
    from harness.cli.output import print_json, print_problems, say
    from harness.model.base import plural
    from harness.workflows.validate import validate as find_problems

    problems = find_problems(files, repo_root=repo_root, scenario_id=scenario_id)
    print_problems(problems, "harness validate", err=as_json)
    say(plural(len(problems), "problem") if problems else "no problems", err=as_json)
    if as_json:
        print_json([problem._asdict() for problem in problems])
    sys.exit(bool(problems))


@click.command()
@click.option("--check", is_flag=True, help="Write nothing; exit 1 if a workflow is not current.")
@options.repo_root
def workflows(check: bool, repo_root: str | None) -> None:
    """Write the GitHub Actions workflows."""
    from harness.cli.output import print_problems, say
    from harness.load.project import Project
    from harness.workflows.sync import stale_workflows, write_workflows

    project = Project.find(repo_root)
    if not check:
        say("\n".join(write_workflows(project)) or "the workflows are current")
    elif problems := stale_workflows(project):
        print_problems(problems, "harness workflows", err=False)
        sys.exit(1)
    else:
        say("the workflows are current")


@click.command()
@click.option("--adopt", is_flag=True, help="Take over a repository that has this layout already.")
@options.repo_root
def init(adopt: bool, repo_root: str | None) -> None:
    """Set a repository up, with a first scenario: on its own Compose file, if it has one."""
    from harness.cli.output import say
    from harness.workflows.scaffold import initialise

    say("\n".join(initialise(repo_root, adopt=adopt)))


@click.command()
@click.argument("scenario", metavar="ID")
@click.option(
    "--family",
    type=click.Choice(["compose", "otlp", "kind", "custom"]),
    help="By default, from the id's prefix, else compose.",
)
@options.repo_root
def new(scenario: str, family: str | None, repo_root: str | None) -> None:
    """Add a working scenario, with its workflow."""
    from harness.cli.output import say
    from harness.load.project import Project
    from harness.workflows.scaffold import add_scenario

    say("\n".join(add_scenario(Project.find(repo_root), scenario, family)))


@click.command()
@click.argument("directories", metavar="DIR...", nargs=-1, required=True)
@click.option("--expect", "expected", multiple=True, metavar="ID", help="A scenario that must have a result.")
@click.option("--suite", metavar="NAME", help="Each scenario of this suite must have a result.")
@click.option("--needs", metavar="JSON", help="With --suite: the `needs` context of its gate job.")
@click.option("--output", default="harness-report", show_default=True, metavar="DIR")
@options.repo_root
@options.as_json
def report(
    directories: tuple[str, ...],
    expected: tuple[str, ...],
    suite: str | None,
    needs: str | None,
    output: str,
    repo_root: str | None,
    as_json: bool,
) -> None:
    """Merge many results into one report."""
    from pathlib import Path

    from harness.cli.output import print_json, say
    from harness.model.result import EXIT_CODES
    from harness.report import actions, merge, text
    from harness.workflows.gate import suite_report

    if needs is not None and not suite:
        raise click.UsageError("--needs goes with --suite")
    merge.make_room_for_report(Path(output))
    merged = suite_report(list(map(Path, directories)), expected, suite, needs, repo_root)
    merge.write_report(merged, Path(output))
    actions.add_summary(merge.summary(merged))
    actions.set_outputs(status=merged.status, reason=merged.reason)
    accounts = [text.account(result) for result in merged.results if not result.passed][:20]
    verdict = f"{merged.status.upper()} {merged.name}: {merged.reason}\nReport: {output}"
    say("\n\n".join([*accounts, text.render_blocks([merge.overview(merged)]), verdict]), err=as_json)
    if as_json:
        print_json(merged)
    sys.exit(EXIT_CODES[merged.status])
