"""Makes a run's evidence fit to be shared, before its reports are written."""

from harness.families.context import Context
from harness.model.scenario import PHASES
from harness.store import layout as names
from harness.store.directory import gather_logs, make_uploadable, own_files
from harness.store.masking import Masker
from harness.store.scrubbing import scrub


def finish_evidence(context: Context, masker: Masker, *, final: bool) -> list[str]:
    """Returns what to say of each file that could not be masked."""
    results = context.results
    if not final:
        # While the stack lives, a file that it writes to cannot be replaced.
        finished = [*map(context.log, PHASES), *context.service_logs.glob("*"), results / names.CALLS]
        return scrub(masker, finished, results)
    if (results / names.LATE).exists():
        context.notes.append(f"rows that are no event of this workload came late; see {names.LATE}")
    gather_logs(results)
    failures = scrub(masker, own_files(results), results)
    if context.env.get("GITHUB_ACTIONS"):
        make_uploadable(results)
    return failures
