"""What a run does for a test that is written in Python: its round, its name, its fixtures and its misdeeds."""

from harness.declarative.records import Records
from harness.declarative.verdicts import MAX_DEVIATIONS, call_troubles
from harness.lifecycle.run import Run
from harness.model.errors import Refused, RunError, suggestion
from harness.model.resources import Fixture
from harness.store.layout import CAPTURE


def begin(run: Run, test: str) -> int:
    """Returns where its rows start in the capture. The new round sets aside calls that name an earlier test."""
    run.begin_round()
    for table in run.rig.boundaries.context.fixture_tables:
        table.python_test = ""
    name(run, test)
    return run.phases.events.size_before(run.context.results / CAPTURE)


def name(run: Run, test: str) -> dict[str, str]:
    """It may be asked again, and keeps the calls that it has."""
    journal = run.rig.boundaries.journal
    calls = journal.log.by_test.get(test, [])
    headers = journal.open(test)
    # After `verify`, anonymous calls would still go to the last Test of the scenario.
    journal.log.by_test[test], journal.log.running = calls, None
    return headers


def add_fixture(run: Run, test: str, service_id: str, fixture: Fixture) -> None:
    boundaries = run.rig.boundaries
    mocks = {service.id: service for service in boundaries.context.plan.services if service.mode == "mocked"}
    if (service := mocks.get(service_id)) is None:
        raise Refused.because(f"mock: the Environment has no mocked '{service_id}'; {suggestion(service_id, mocks)}")
    if any(side and side.protocol != service.kind for side in (fixture.when, fixture.then)):
        raise Refused.because(f"mock: a fixture of {service_id} goes under '{service.kind}'")
    table = next((table for table in boundaries.context.fixture_tables if table.service_id == service_id), None)
    if table is None:
        raise Refused.because(f"mock: {service_id} takes no fixtures while it runs; put this one in environment.yaml")
    try:
        table.add_for_python_test(test, fixture)
    except RunError as error:
        raise Refused.because(f"mock: {error}") from None


def misdeeds(run: Run, test: str) -> list[str]:
    log, records = run.rig.boundaries.journal.log, Records(run.masker, run.rig.credentials)
    calls = [*log.by_test.get(test, ()), *log.outside_tests]
    found = [trouble.message for trouble in call_troubles(log, records) if trouble.status == "error"]
    found += list(dict.fromkeys(records.miss_text(call) for call in calls if call.miss))[:MAX_DEVIATIONS]
    if openapi := run.phases.round.tests.openapi:
        found += openapi.described(openapi.of_calls(calls), records)
    return list(map(records.masker.text, found))
