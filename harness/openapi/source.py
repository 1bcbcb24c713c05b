"""The parts of a document's files, each with its line, and the references between them."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from yaml import MappingNode, Node

from harness.model.errors import Refused, suggestion

if TYPE_CHECKING:
    from harness.load.documents import Document

Read = Callable[[Path], "Document[Any]"]
_REMOTE = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:|//")


@dataclass(frozen=True)
class Part:
    """One that the file lacks has the value None, and the line of what holds it."""

    file: Path
    path: tuple[str | int, ...]
    value: Any
    node: Node | None
    line: int

    def refusal(self, message: str) -> Refused:
        return Refused.at(self.file, message, self.line)

    def _must_be(self, kind: type, what: str) -> Any:
        if self.value is not None and not isinstance(self.value, kind):
            raise self.refusal(f"'{self.path[-1] if self.path else self.file.name}' must be {what}; correct it")
        return self.value or kind()

    @property
    def mapping(self) -> dict[str, Any]:
        return self._must_be(dict, "a mapping")  # type: ignore[no-any-return]

    @property
    def text(self) -> str:
        return self._must_be(str, "text")  # type: ignore[no-any-return]

    @property
    def flag(self) -> bool:
        return self._must_be(bool, "true or false")  # type: ignore[no-any-return]

    def __getitem__(self, key: str) -> "Part":
        pairs = self.node.value if isinstance(self.node, MappingNode) else ()
        name, node = next((pair for pair in pairs if pair[0].value == key), (None, None))
        line = name.start_mark.line + 1 if name else self.line
        return Part(self.file, (*self.path, key), self.mapping.get(key), node, line)

    def entries(self) -> Iterator[tuple[str, "Part"]]:
        return ((key, self[key]) for key in self.mapping)

    def items(self) -> Iterator["Part"]:
        for index, value in enumerate(self._must_be(list, "a list")):
            node = self.node.value[index] if self.node else None
            yield Part(self.file, (*self.path, index), value, node, node.start_mark.line + 1 if node else self.line)


class Source:
    """Places are shown relative to `root`."""

    def __init__(self, read: Read, root: Path) -> None:
        self._read = read
        self._root = root
        self._files: dict[Path, Part] = {}
        self._targets: dict[tuple[Path, str], Part] = {}

    def top(self, file: Path) -> Part:
        if file not in self._files:
            document = self._read(file)
            self._files[file] = Part(file, (), document.value, document.node, 1)
        return self._files[file]

    def name(self, file: Path) -> str:
        return str(file).removeprefix(f"{self._root}{os.sep}")

    def at(self, part: Part) -> str:
        return f"{self.name(part.file)}:{part.line}"

    def target(self, reference: Part) -> Part:
        key = reference.file, reference.text
        if key not in self._targets:
            self._targets[key] = self._look_up(reference)
        return self._targets[key]

    def _look_up(self, reference: Part) -> Part:
        written = reference.text
        name, _, pointer = map(unquote, written.partition("#"))
        if _REMOTE.match(name):
            raise reference.refusal(f"'{written}' is never fetched; save it beside this file, and give its path")
        file = Path(os.path.normpath(reference.file.parent / name)) if name else reference.file
        if not file.is_file():
            raise reference.refusal(f"'{written}' leads to no file; give a path that is relative to this one")
        if pointer[:1] not in ("", "/"):
            raise reference.refusal(f"'{written}' names an anchor; write a pointer, such as #/components/schemas/Pet")
        part = self.top(file)
        for step in (step.replace("~1", "/").replace("~0", "~") for step in pointer.split("/")[1:]):
            if isinstance(part.value, list) and step in map(str, range(len(part.value))):
                part = list(part.items())[int(step)]
            elif isinstance(part.value, dict) and step in part.value:
                part = part[step]
            else:
                known = part.value if isinstance(part.value, dict) else ()
                raise reference.refusal(
                    f"'{written}' leads nowhere, as there is no '{step}'; {suggestion(step, known)}"
                )
        return part

    def chain(self, part: Part) -> list[Part]:
        """The part, and each that its `$ref` leads on to."""
        parts = [part]
        while isinstance(part.value, dict) and "$ref" in part.value:
            if any((after := self.target(part["$ref"])) is one for one in parts):
                raise part["$ref"].refusal(f"'{part['$ref'].text}' leads back to itself; break the circle")
            parts.append(part := after)
        return parts

    def followed(self, part: Part) -> Part:
        return self.chain(part)[-1]
