"""What a finished command said."""

from typing import NamedTuple

from harness.model.errors import RunError


def with_last_line(message: str, output: str) -> str:
    last = output.strip().rpartition("\n")[2].strip()[:300]
    return f"{message}: {last}" if last else message


class Output(NamedTuple):
    exit_code: int
    stdout: str
    stderr: str

    @classmethod
    def of(cls, exit_code: int, stdout: bytes | None, stderr: bytes | None) -> "Output":
        return cls(exit_code, (stdout or b"").decode(errors="replace"), (stderr or b"").decode(errors="replace"))

    def checked(self, doing: str) -> str:
        if self.exit_code:
            said = (self.stderr or self.stdout).strip()
            raise RunError(with_last_line(f"{doing} failed with exit code {self.exit_code}", said), said[-4000:])
        return self.stdout
