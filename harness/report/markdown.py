"""summary.md, and the step summary of GitHub Actions."""

import html
import re
from collections.abc import Iterable, Iterator

from harness.model.result import Result
from harness.report.blocks import Block, explanation
from harness.report.columns import printable

# GitHub drops a summary of more than 1 MiB whole.
MAX_BYTES = 900_000
MARKS = {"passed": "\N{WHITE HEAVY CHECK MARK}", "failed": "\N{CROSS MARK}", "error": "\N{WARNING SIGN}"}
_MARKUP = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|^\s*[-+=#]|(?<=\d)[.)](?=\s)|:(?=[a-z_]+:)")
_MENTION = re.compile(r"(?<!\w)(@[A-Za-z0-9-]+|#\d+)")


def _text(text: str) -> str:
    def escaped(piece: str) -> str:
        return _MARKUP.sub(lambda found: f"{found[0][:-1]}\\{found[0][-1]}", html.escape(piece, quote=False))

    pieces = _MENTION.split(printable(text))
    return "".join(f"`{piece}`" if index % 2 else escaped(piece) for index, piece in enumerate(pieces)).replace(
        "\n", "<br>"
    )


def _set(block: Block) -> str:
    if block.kind == "heading":
        return f"### {_text(block.content)}"
    if block.kind == "list":
        return "\n".join(f"- {_text(line)}" for line in block.content)
    if block.kind == "table":
        rows = [f"| {' | '.join(map(_text, row))} |" for row in block.content]
        return "\n".join([rows[0], "|" + "---|" * len(block.content[0]), *rows[1:]])
    if block.kind == "code":
        code = printable(block.content)
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
        return (f"{_text(block.title)}:\n\n" if block.title else "") + f"{fence}text\n{code}\n{fence}"
    return _text(block.content)


def title(name: str, status: str) -> str:
    return f"## {MARKS[status]} {_text(name)}: {status}"


def sections(result: Result) -> Iterator[str]:
    yield title(result.scenario, result.status)
    yield from render_blocks([Block("text", result.reason[:4000]), *explanation(result)])


def render_blocks(blocks: Iterable[Block]) -> Iterator[str]:
    return map(_set, blocks)


def bounded(parts: Iterable[str], limit: int = MAX_BYTES) -> str:
    kept = []
    for part in parts:
        if (limit := limit - len(part.encode()) - 2) < 0:
            kept.append("The rest is in result.json.")
            break
        kept.append(part)
    return "\n\n".join(kept) + "\n"


def summary(result: Result) -> str:
    return bounded(sections(result))
