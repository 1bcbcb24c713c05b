"""Shows scenarios as they run and end."""

from collections import Counter
from contextlib import closing

from harness.cli.output import print_json, print_result, say
from harness.cli.progress import display
from harness.model.result import worst
from harness.owner.client import Outcome
from harness.report import actions
from harness.run.batch import Batch, Options, select
from harness.run.selection import Selection


def run_and_show(
    repo_root: str | None, selection: Selection, options: Options, *, as_json: bool, advise: bool = True
) -> int:
    project, chosen = select(repo_root, selection, options)
    if not chosen:
        say("no scenario is affected, or left for this shard, so none was run", err=as_json)
    batch = Batch(project, chosen, options)

    def finished(label: str, outcome: Outcome) -> None:
        with progress.ending(label):
            if outcome.has_verdict:
                print_result(outcome.result, outcome.directory, name=label, err=as_json)
            else:
                say(f"{label}: {', '.join(outcome.phases)} done; nothing was verified by this command", err=as_json)
            if outcome.kept and advise:
                name = outcome.result.scenario
                again = f"harness run {name} --keep"
                say(f"Kept. Go again with `{again}`; remove it with `harness down {name}`.", err=as_json)

    with closing(display()) as progress:
        outcomes = batch.run(progress.observe, finished)
    if len(outcomes) > 1 and not options.phases:
        _totals(outcomes, options.repeat, err=as_json)
    if as_json:
        one = len(selection.ids) == len(outcomes) == 1 and selection == Selection(selection.ids)
        print_json(outcomes[0].result if one else [outcome.result for outcome in outcomes])
    return 128 + batch.signal if batch.signal else max((outcome.exit_code for outcome in outcomes), default=0)


def _totals(outcomes: list[Outcome], repeat: int, *, err: bool) -> None:
    results = [outcome.result for outcome in outcomes]
    passes = Counter(result.scenario for result in results if result.passed)
    lines = [""]
    for name in dict.fromkeys(result.scenario for result in results):
        if repeat > 1:
            lines.append(f"{name}: {passes[name]} of {repeat} passed ({passes[name] * 100 // repeat}%)")
        elif not passes[name]:
            lines.append(f"not passed: {name}")
    total = f"{passes.total()} of {len(results)} runs passed"
    say("\n".join([*lines, total]), err=err)
    actions.set_outputs(
        status=worst(result.status for result in results), reason=total, results=str(outcomes[0].directory.parent)
    )
