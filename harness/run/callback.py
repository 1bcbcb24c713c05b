"""How `run_default_phase` and `run_oracle_verify` in a script reach the run's owner."""

import os
import sys

from harness.run.channel import Channel, OwnerGone

if __name__ == "__main__":
    try:
        exit_code, said = Channel.to(os.environ["E2E_CONTROL"]).ask(*sys.argv[1:])
    except (KeyError, OSError, OwnerGone):
        exit_code, said = 3, "this works only inside a run; start the script with `harness run`"
    if said:
        print(said, file=sys.stderr)
    sys.exit(exit_code)
