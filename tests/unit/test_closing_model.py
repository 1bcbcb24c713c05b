"""Whole runs, in this process, of a model forwarder with random habits."""

import os
import shutil
import time
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from model_forwarder import Behaviour, ModelForwarder, SkippingLoop
from support import write

import harness
from harness import extensions
from harness.lifecycle.plan import RunPlan
from harness.lifecycle.run import Run
from harness.load.project import Project
from harness.model.scenario import MAIN_PHASES
from harness.run.checks import load_checked
from harness.store.directory import claim
from harness.system.state import Record, RunFiles, new_id

BUGS = ["drops one", "no filter", "resends its log", "forgets its position", "repeats at shutdown", "leaks at shutdown"]
few = settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])


def behaviours(bug=None):
    return st.builds(
        Behaviour,
        start_up=st.floats(0, 4),
        poll=st.floats(0.02, 2.5),
        batch=st.integers(4, 50),
        delay=st.floats(0, 2.5),
        rewinds=st.booleans() if bug is None else st.just(False),
        says_goodbye=st.booleans(),
        bug=st.just(bug),
    )


def emit(count, level="INFO"):
    return {"emit": {"count": count, "fields": {"level": level}, "expect": level == "INFO", "to": {"file": "app.log"}}}


RESTART = {"fault": {"restart": "forwarder"}}
later_steps = st.lists(st.sampled_from([emit(1), emit(3), emit(2, "DEBUG"), RESTART]), max_size=3)


@pytest.fixture
def run(monkeypatch):
    monkeypatch.setitem(extensions.BUILT_IN["families"], "model", "model_forwarder:ModelForwarder")

    def run(behaviour, steps, policy):
        shutil.rmtree("results", ignore_errors=True)
        files = {"scenario.yaml": "family: model", "oracle.json": policy, "workload.yaml": {"steps": steps}}
        write("tests/e2e/scenarios/s", files)
        project, loop, run_id = Project.at(Path()), SkippingLoop(), new_id()
        directory, lock = claim(Path("results").absolute(), run_id, "s")
        private, alive = RunFiles.create(Record(run_id, "s", ".", str(directory), 0, (), "key"))
        plan = RunPlan(load_checked(project, "s"), project.settings, private, None, 1)

        async def whole():
            running = Run(plan, os.environ, lambda _: None, lambda: None)
            await running.advance(MAIN_PHASES)
            return (await running.finish(closing=True))[0]

        with monkeypatch.context() as patch:
            patch.setattr(ModelForwarder, "behaviour", behaviour, raising=False)
            patch.setattr(time, "monotonic", loop.time)
            result = loop.run_until_complete(whole())
        loop.close()
        os.close(lock)
        os.close(alive)
        assert harness.judge_stored(directory).oracle.sink == result.oracle.sink
        return result

    return run


@settings(few, max_examples=60)
@given(behaviours(), st.integers(1, 6), st.booleans(), later_steps)
def test_a_right_forwarder_is_never_red(run, behaviour, count, waits, later):
    steps = [emit(count), *[{"wait": {"rows": count}}] * waits, *later]
    lenient = {"policy": "at_least_once_bounded_duplicates", "max_extra_rows": 99}
    result = run(behaviour, steps, lenient if behaviour.rewinds else {"policy": "exact_once_ordered"})
    assert result.passed, result.reason
    assert result.oracle.sink.counts["expected"] == sum(
        s["emit"]["count"] for s in steps if s.get("emit", {}).get("expect")
    )


@pytest.mark.parametrize("bug", BUGS)
@few
@given(data=st.data(), count=st.integers(1, 6), later=later_steps)
def test_a_fault_before_the_marker_or_in_the_stop_is_never_green(run, bug, data, count, later):
    last = {"forgets its position": [RESTART], "no filter": [emit(1, "DEBUG")], "leaks at shutdown": [emit(1, "DEBUG")]}
    steps = [emit(count), {"wait": {"rows": count - (bug == "drops one") or 1}}, *later, *last.get(bug, [])]
    behaviour = data.draw(behaviours(bug))
    assert run(behaviour, steps, {"policy": "exact_once_ordered"}).status == "failed"
