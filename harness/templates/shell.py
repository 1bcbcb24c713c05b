"""Values in a shell's script. Each travels in a variable, whose content a shell never runs."""

import re
import shlex
from collections.abc import Iterable, Sequence

from harness.matching.json import as_text, brief
from harness.model.base import Invalid
from harness.templates.language import Inserted

_SHELL = r"(?:(?:ba|da|a|z|k|mk)?sh|su|runuser)"
_TAKES_A_SCRIPT = re.compile(r"-[A-Za-z]*c[A-Za-z]*|--command")
_READ_AGAIN = re.compile(rf"(?<![\w.-])(?:eval|ssh|trap|let)\s|(?<![\w.-]){_SHELL}\s[^|;&]*?(?:-[A-Za-z]*c|<<)|\(\(")
_PIPED_TO_A_SHELL = re.compile(rf"\|\s*(?:\S*/)?{_SHELL}\s*(?:$|[-;&|)])", re.MULTILINE)
_HERE_DOCUMENT = re.compile(r"""<<-?\s*(["'\\]?)(\w+)["']?[^\n]*\n""")
_EXPANSIONS = {"'": "'\"${%s}\"'", '"': "${%s}", "<<": "${%s}"}


def script_index(words: Sequence[str]) -> int | None:
    """Which word of a command a shell takes as its script, as in `sh -ec SCRIPT`."""
    shell = next((at for at, word in enumerate(words) if re.fullmatch(_SHELL, word.rpartition("/")[2])), len(words))
    flag = next((at for at in range(shell, len(words)) if _TAKES_A_SCRIPT.fullmatch(words[at])), len(words))
    options = (at for at in range(flag + 1, len(words)) if words[at - 1] != "-o" and not words[at].startswith("-"))
    return next(options, None)


def _position(text: str) -> tuple[str, str]:
    """What is open at the end of `text`, and the command that it ends in; in a here-document, its last line too."""
    opened: list[str] = []
    at = command = 0
    while at < len(text):
        inside, letter = opened[-1] if opened else "", text[at]
        if inside == "'":
            del opened[len(opened) - (letter == "'") :]
        elif letter == "\\":
            at += 1
        elif (letter, inside) in (('"', '"'), ("`", "`"), (")", "(")):
            opened.pop()
        elif letter == "`" or (letter == "(" and (inside != '"' or text[at - 1] == "$")):
            opened.append(letter)
        elif inside != '"':
            if letter in "'\"":
                opened.append(letter)
            elif letter == "#" and text[at - 1 : at] in " \t\n":
                at = (text + "\n").index("\n", at) - 1
            elif letter in ";\n&|" and not opened:
                command = at
            elif document := _HERE_DOCUMENT.match(text, at):
                end = re.compile(rf"^\t*{document[2]}\n", re.MULTILINE).search(text, document.end())
                if end is None:
                    return f"<<{document[2]}" if document[1] else "<<", text[command : document.end()]
                at = end.end() - 2
        at += 1
    return opened[-1] if opened else "", text[command:]


def script(pieces: Iterable[str | Inserted]) -> str:
    parts = list(pieces)
    is_piped = _PIPED_TO_A_SHELL.search("".join(part for part in parts if isinstance(part, str)))
    assignments = text = ""
    for number, part in enumerate(parts):
        value = part if isinstance(part, str) else as_text(part.value)
        if isinstance(part, str) or shlex.quote(value) == value:
            text += value
            continue
        inside, command = _position(text)
        is_verbatim = inside.startswith("<<") and inside != "<<"
        if is_piped or _READ_AGAIN.search(command) or (is_verbatim and inside[2:] in value):
            remedy = """give it as an argument, as in [sh, -c, 'SCRIPT "$1"', sh, "{{ name }}"]"""
            raise Invalid(f"a shell would read {brief(value)} a second time, as code; {remedy}")
        if is_verbatim:
            text += value
        else:
            assignments += f"_value{number}={shlex.quote(value)}; "
            text += _EXPANSIONS.get(inside, '"${%s}"') % f"_value{number}"
    return assignments + text
