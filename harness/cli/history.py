"""history and show."""

import time

import click

from harness.cli import options

_KINDS = ("scenario", "run", "testsuite", "test", "Environment", "Test", "TestSuite")


@click.command()
@click.argument("name", required=False)
@click.option(
    "--kind",
    "kinds",
    type=click.Choice(_KINDS),
    multiple=True,
    help="By default: scenario, and run (of `harness test`).",
)
@click.option("--status", type=click.Choice(["scheduled", "running", "passed", "failed", "error"]))
@click.option("--since", callback=options.duration, metavar="TIME", help="Only the last 12h, 7d and so on.")
@click.option("--limit", type=options.POSITIVE, metavar="N", help="The newest N: 20, or 1000 with --stats.")
@click.option("--stats", is_flag=True, help="Pass rate, flakiness and durations for each name.")
@click.option("--flaky", is_flag=True, help="As --stats, for the flaky ones only.")
@click.option("--prune-older-than", callback=options.duration, metavar="TIME", help="Delete what is older.")
@click.option("--prune-to", type=click.IntRange(min=0), metavar="N", help="Delete all but the newest N entries.")
@click.option("--delete", metavar="ID", help="Delete one entry, with its parts.")
@options.repo_root
@options.as_json
def history(
    name: str | None,
    kinds: tuple[str, ...],
    status: str | None,
    since: float | None,
    limit: int | None,
    stats: bool,
    flaky: bool,
    prune_older_than: float | None,
    prune_to: int | None,
    delete: str | None,
    repo_root: str | None,
    as_json: bool,
) -> None:
    """List past executions, or prune them."""
    from harness.cli.output import print_json, say
    from harness.report import past
    from harness.store.history import EXECUTIONS, Query, find_one, opened, trends

    with opened(repo_root) as repository:
        if delete or prune_to is not None or prune_older_than is not None:
            if name or kinds or status or since:
                raise click.UsageError("pruning takes no filter")
            before = None if prune_older_than is None else time.time() - prune_older_than
            removed = repository.delete([find_one(repository, delete).id]) if delete else 0
            say(f"entries deleted: {removed + repository.prune(keep=prune_to, before=before)}")
            return
        kinds = kinds or (EXECUTIONS if name else ("scenario", "run"))
        limit = limit or (1000 if stats or flaky else 20)
        entries = repository.list(Query(kinds, name, status, since and time.time() - since, limit=limit))
    if stats or flaky:
        found = [trend for trend in trends(entries) if trend.flaky or not flaky]
        print_json(found) if as_json else say(past.trends_table(found))
    else:
        print_json(list(map(past.listed, entries))) if as_json else say(past.entries_table(entries))


@click.command()
@click.argument("key", metavar="ID")
@options.repo_root
@options.as_json
def show(key: str, repo_root: str | None, as_json: bool) -> None:
    """Show one entry of the history, by its name or the start of its id."""
    from harness.cli.output import print_json, say
    from harness.report import past
    from harness.store.history import find_one, opened

    with opened(repo_root) as repository:
        content = past.whole(repository, find_one(repository, key))
    print_json(content) if as_json else say(past.described(content))
