"""rotate: puts a log aside, and starts a new one."""

import shutil
from collections.abc import Sequence
from itertools import count
from typing import Literal

from harness.model.base import Invalid, Model, Text
from harness.model.errors import RunError
from harness.model.workload import WorkloadStep, check_in_results
from harness.workload.run import WorkloadRun

Mode = Literal["rename", "copytruncate"]
_IN_A_SERVICE = {"rename": 'mv "$1" "$1.$n" && : > "$1"', "copytruncate": 'cp "$1" "$1.$n" && : > "$1"'}


class Rotation(Model, frozen=True):
    file: Text
    service: Text | None = None
    mode: Mode = "rename"


class Rotate(WorkloadStep, frozen=True):
    """`mode` and `service` are for the short form, `rotate: PATH`."""

    rotate: Text | Rotation
    mode: Mode | None = None
    service: Text | None = None

    def __post_init__(self) -> None:
        for field in ("mode", "service"):
            if getattr(self, field) and isinstance(self.rotate, Rotation):
                raise Invalid(f"'{field}' here goes with 'rotate: PATH'", field)
        check_in_results(self.rotation.file, self.rotation.service)

    @property
    def rotation(self) -> Rotation:
        is_short = isinstance(self.rotate, str)
        return Rotation(self.rotate, self.service, self.mode or "rename") if is_short else self.rotate  # type: ignore[arg-type, return-value]

    def services(self) -> Sequence[str]:
        return list(filter(None, [self.rotation.service]))

    async def run(self, workload: WorkloadRun) -> None:
        rotation = self.rotation
        if rotation.service:
            script = f'n=1; while [ -e "$1.$n" ]; do n=$((n+1)); done; {_IN_A_SERVICE[rotation.mode]}'
            output = await workload.family.execute(rotation.service, ["sh", "-c", script, "sh", rotation.file])
            output.checked(f"rotating {rotation.file} in {rotation.service}")
            return
        path = workload.context.results / rotation.file
        if not path.is_file():
            raise RunError(f"the rotation hit nothing: there is no {rotation.file} in the results directory")
        workload.evidence.read_source()
        older = next(name for n in count(1) if not (name := path.with_name(f"{path.name}.{n}")).exists())
        if rotation.mode == "rename":
            path.rename(older)
        else:
            shutil.copyfile(path, older)
        path.write_bytes(b"")
        workload.evidence.read_source()
