"""Runs one scenario on a kept stack, and again after each edit."""

import dataclasses
import signal
from contextlib import closing

from harness.cli.output import say
from harness.cli.runs import run_and_show
from harness.load.project import Project
from harness.model.errors import Refused, StackOutdated
from harness.owner.client import bring_down
from harness.run.batch import Options
from harness.run.selection import Selection
from harness.run.watching import Edits
from harness.system.paths import shown
from harness.system.state import new_id


def _once(project: Project, scenario_id: str, options: Options) -> int:
    def attempt() -> int:
        anew = dataclasses.replace(options, keep=True, invocation=new_id())
        return run_and_show(str(project.root), Selection([scenario_id]), anew, as_json=False, advise=False)

    try:
        try:
            return attempt()
        except StackOutdated as outdated:
            say(f"{outdated.cause}, so the stack is made anew", err=True)
            bring_down(project, scenario_id)
            return attempt()
    except Refused as refusal:
        say(str(refusal), err=True)
        return 2


def watch(repo_root: str | None, scenario_id: str, options: Options) -> int:
    """Until a signal, which also removes the stack."""
    project = Project.find(repo_root)
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        with closing(Edits(project, scenario_id)) as edits:
            while (code := _once(project, scenario_id, options)) < 128:
                say("Watching for changes. Ctrl-C removes the stack.", err=True)
                changed = edits.wait()
                say(
                    f"\n{shown(changed[0])} changed" + (f", and {len(changed) - 1} more" if changed[1:] else ""),
                    err=True,
                )
            return code
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    finally:
        bring_down(project, scenario_id)
