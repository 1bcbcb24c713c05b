"""test and serve."""

import click

from harness.cli import options

_results = click.option("--results-dir", default="harness-results", show_default=True, metavar="DIR")
_secrets = click.option("--secret", "secrets", multiple=True, metavar="NAME", help="A variable whose value is masked.")


@click.command()
@click.argument("paths", nargs=-1, required=True)
@click.option("--env", "environment", metavar="FILE", help="The Environment, if the tests need boundaries.")
@click.option(
    "--jobs", "-j", type=options.POSITIVE, default=1, metavar="N", help="Above 1, calls must carry their test's id."
)
@click.option(
    "--quiet", callback=options.duration, help="How long to watch for late calls: 1.5s, or more for a slow system."
)
@click.option(
    "--deadline",
    default="30s",
    callback=options.duration,
    show_default=True,
    help="How long to wait for expected calls.",
)
@_results
@_secrets
@options.as_json
def test(
    paths: tuple[str, ...],
    environment: str | None,
    jobs: int,
    quiet: float | None,
    deadline: float,
    results_dir: str,
    secrets: tuple[str, ...],
    as_json: bool,
) -> None:
    """Run Test or TestSuite files, or folders of them."""
    from harness.cli.output import end_with
    from harness.run.standalone import run_and_record

    result = run_and_record(paths, environment, jobs, results_dir, quiet, deadline, secrets)
    end_with(result, results_dir, as_json=as_json)


@click.command()
@click.argument("environment")
@_results
@_secrets
def serve(environment: str, results_dir: str, secrets: tuple[str, ...]) -> None:
    """Offer an Environment's mocks and proxies until interrupted."""
    from pathlib import Path

    from harness.cli.output import say
    from harness.run import standalone

    standalone.serve(environment, say, Path(results_dir), secrets)
