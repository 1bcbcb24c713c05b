"""How `run_default_phase` and `run_oracle_verify` in a script reach the run's owner."""

import os
import sys

from harness.owner.channel import Channel, OwnerGone
from harness.owner.messages import DefaultPhase, RunOracle

if __name__ == "__main__":
    request = DefaultPhase(sys.argv[2]) if sys.argv[1] == "default" else RunOracle(sys.argv[2])
    try:
        exit_code, said = Channel.to(os.environ["E2E_CONTROL"]).ask(request)
    except (KeyError, OSError, OwnerGone):
        exit_code, said = 3, "this works only inside a run; start the script with `harness run`"
    if said:
        sys.stderr.buffer.write(said.encode() + b"\n")
    sys.exit(exit_code)
