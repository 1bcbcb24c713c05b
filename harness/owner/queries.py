"""Answers to what scripts and Python code ask while a run goes on."""

import os
from pathlib import Path
from typing import Any

from harness.declarative.records import Records
from harness.lifecycle import python_tests
from harness.lifecycle.run import Run
from harness.lifecycle.troubles import trouble_from
from harness.model.base import Address
from harness.model.errors import Refused, RunError
from harness.model.result import EXIT_CODES
from harness.owner import messages
from harness.protocols.calls import SET_ASIDE


async def answer_query(run: Run, request: messages.Request[Any]) -> Any:
    log, records = run.rig.boundaries.journal.log, Records(run.masker, run.rig.credentials)
    match request:
        case messages.DefaultPhase() | messages.RunOracle():
            return await _for_script(run, request)
        case messages.Locate(host, port):
            addresses = run.context.addresses
            is_known = addresses.service_named(host) or addresses.behind_host_port(Address(host, port))
            if Address(host, port) not in addresses.offered and not is_known:
                raise RunError(f"{host}:{port} is no sink, boundary or service of this run")
            return await addresses.resolve(Address(host, port))
        case messages.Execute(service, command):
            return await run.family.execute(service, command)
        case messages.ListCalls():
            calls = [records.call(call) for call in log.calls if call.tests != (SET_ASIDE,)]
            return records.masker.within(calls)
        case messages.ListVariables():
            return dict(run.context.env)
        case messages.CheckHealth():
            await run.rig.check()
        case messages.ListMisdeeds(test):
            return python_tests.misdeeds(run, test)
        case messages.NextTest(earlier, test):
            return python_tests.misdeeds(run, earlier), python_tests.begin(run, test)
        case messages.NameTest(test):
            return python_tests.name(run, test)
        case messages.AddFixture(test, service_id, fixture):
            python_tests.add_fixture(run, test, service_id, fixture)
    return None


async def _for_script(run: Run, request: messages.DefaultPhase | messages.RunOracle) -> tuple[int, str]:
    run.supervisor.adopt_current_task()
    scenario = run.context.scenario
    try:
        if isinstance(request, messages.RunOracle):
            return await _oracle(run, request.capture)
        if request.phase != "verify":
            await run.default(request.phase)
        elif scenario.oracle or not scenario.tests.tests:
            return await _oracle(run, "")
    except (RunError, Refused, OSError) as error:
        trouble = trouble_from(error, None)
        return EXIT_CODES["error"], f"{trouble.detail}\n{trouble.message}".strip()
    return 0, ""


async def _oracle(run: Run, capture: str) -> tuple[int, str]:
    if run.supervisor.phase != "verify":
        raise RunError("the oracle belongs in verify.sh, or its verdict would be lost")
    judged = await run.phases.oracle_for_script(Path(os.path.abspath(capture)) if capture else None)
    return EXIT_CODES[judged.status], judged.reason
