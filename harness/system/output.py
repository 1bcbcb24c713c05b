"""What a finished command said."""

from typing import NamedTuple

from harness.model.errors import RunError

MAX_OUTPUT_BYTES = 32 << 20


def too_much_output() -> RunError:
    return RunError(f"a command printed more than the limit of {MAX_OUTPUT_BYTES >> 20} MiB; have it print less")


def with_last_line(message: str, output: str) -> str:
    last = output.strip().rpartition("\n")[2].strip()[:300]
    return f"{message}: {last}" if last else message


class Output(NamedTuple):
    exit_code: int
    stdout: str
    stderr: str

    @classmethod
    def of(cls, exit_code: int, stdout: bytes | None, stderr: bytes | None) -> "Output":
        return cls(exit_code, *((stream or b"").decode(errors="backslashreplace") for stream in (stdout, stderr)))

    def checked(self, doing: str) -> str:
        if self.exit_code:
            said = (self.stderr or self.stdout).strip()
            raise RunError(with_last_line(f"{doing} failed with exit code {self.exit_code}", said), said[-4000:])
        return self.stdout
