"""oracle and evidence."""

import click

from harness.cli import options


@click.command()
@click.argument("stored", metavar="[RESULTS_DIR]", required=False)
@click.option("--config", metavar="FILE", help="oracle.json")
@click.option("--expected", metavar="FILE", help="The rows that the workload meant to emit.")
@click.option("--actual", metavar="FILE", help="The rows that reached the sink.")
@click.option("--source", metavar="FILE", help="The rows that the service's own log shows.")
@click.option("--results-dir", metavar="DIR", help="Where to store the reports and the evidence.")
@click.option("--mutate", is_flag=True, help="Spoil a passing capture, to show whether this oracle can fail.")
@options.as_json
def oracle(
    stored: str | None,
    config: str | None,
    expected: str | None,
    actual: str | None,
    source: str | None,
    results_dir: str | None,
    mutate: bool,
    as_json: bool,
) -> None:
    """Judge rows in files, or a stored run again."""
    from harness.cli.output import end_with
    from harness.run.offline import judge, judge_stored

    if stored and not (config or expected or actual or source or results_dir):
        end_with(judge_stored(stored, mutate=mutate), stored, as_json=as_json)
    if stored or not (config and expected and actual):
        raise click.UsageError("give either a results directory, or --config, --expected and --actual")
    end_with(
        judge(config, expected, actual, source=source, results_dir=results_dir, mutate=mutate),
        results_dir,
        as_json=as_json,
    )


@click.command()
@click.option(
    "--mode",
    required=True,
    help="nginx-access, redis-monitor, memcached-verbose, json-lines, cri, docker-json or regex.",
)
@click.option("--input", "log", required=True, metavar="LOG")
@click.option("--output", required=True, metavar="FILE")
@click.option("--scenario", required=True, metavar="ID")
@click.option("--source-id", required=True)
@click.option("--pattern", help="For the regex mode: each named group is a field.")
def evidence(mode: str, log: str, output: str, scenario: str, source_id: str, pattern: str | None) -> None:
    """Turn a service's own log into source rows."""
    from pathlib import Path

    from harness.evidence.parser import Origin, write_evidence
    from harness.model.base import plural

    count, unreadable = write_evidence(mode, Path(log), Path(output), Origin(scenario, source_id, pattern))
    more = f"; {plural(unreadable, 'line')} could not be read, and will count as malformed" if unreadable else ""
    click.echo(f"{plural(count, 'row')} written to {output}{more}")
