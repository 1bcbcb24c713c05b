"""Finds any number of secrets, in any spelling, in one pass."""

import os
import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

from harness.store.spellings import LONGEST_SPELLING, any_spelling

_UNESCAPED = re.compile("[A-Za-z0-9]+")
_SHORTEST_ANCHOR, _LONGEST_ANCHOR = 4, 24
_PIECE = 10
Span = tuple[int, int, str]


def _automaton(words: list[bytes]) -> Any:
    from ahocorasick_rs import BytesAhoCorasick

    return BytesAhoCorasick(words)


class Finder:
    """`forms` gives the secret that each stands for.

    Encoders leave letters and digits alone, so a form is looked for only around a run of them: its anchor. Those
    in `everywhere`, and those without such a run, are searched for at every place, which is slower.
    """

    def __init__(self, forms: Mapping[str, str], everywhere: frozenset[str]) -> None:
        self._forms = forms
        self._patterns: dict[str, re.Pattern[bytes]] = {}
        self._by_anchor: dict[bytes, list[tuple[str, int]]] = {}
        self._unanchored: list[str] = []
        for form in forms:
            anchors = [(run[0][-_LONGEST_ANCHOR:], run.end()) for run in _UNESCAPED.finditer(form)]
            # Tokens often share their start, and each form behind an anchor is tried in turn.
            anchor, end = max(anchors, key=self._worth, default=("", 0))
            if len(anchor) < _SHORTEST_ANCHOR or form in everywhere:
                self._unanchored.append(form)
            else:
                self._by_anchor.setdefault(anchor.encode(), []).append((form, len(os.fsencode(form[:end]))))
        self._anchors = list(self._by_anchor)
        self._find_anchors = _automaton(self._anchors) if self._anchors else None

    def _worth(self, candidate: tuple[str, int]) -> tuple[bool, int, int]:
        anchor = candidate[0]
        return len(anchor) >= _SHORTEST_ANCHOR, -len(self._by_anchor.get(anchor.encode(), ())), len(anchor)

    def _pattern(self, form: str) -> re.Pattern[bytes]:
        if form not in self._patterns:
            self._patterns[form] = any_spelling(form)
        return self._patterns[form]

    def spans(self, content: bytes) -> Iterator[Span]:
        has_escapes = any(sign in content for sign in (b"\\", b"%", b"&", b"+"))
        for form in self._unanchored:
            pattern = self._pattern(form) if has_escapes else re.compile(re.escape(os.fsencode(form)))
            yield from ((*found.span(), self._forms[form]) for found in pattern.finditer(content))
        hits = self._find_anchors.find_matches_as_indexes(content, overlapping=True) if self._find_anchors else ()
        for index, start, end in hits:
            for form, up_to_end in self._by_anchor[self._anchors[index]]:
                if end >= up_to_end and content.startswith(plain := os.fsencode(form), end - up_to_end):
                    yield end - up_to_end, end - up_to_end + len(plain), self._forms[form]
                elif has_escapes:
                    yield from self._around(form, content, start)

    def _around(self, form: str, content: bytes, at: int) -> Iterator[Span]:
        reach = len(form) * LONGEST_SPELLING
        for found in self._pattern(form).finditer(content, max(0, at - reach), at + reach):
            yield *found.span(), self._forms[form]

    @cached_property
    def _pieces(self) -> tuple[Any, list[tuple[bytes, int]]]:
        plain = (os.fsencode(form) for form, secret in self._forms.items() if form == secret)
        pieces = {
            form[at : at + _PIECE]: (form, at) for form in plain for at in range(0, len(form) - _PIECE + 1, _PIECE)
        }
        return _automaton(list(pieces)) if pieces else None, list(pieces.values())

    def cut_spans(self, content: bytes) -> Iterator[Span]:
        """A long text is shown by its start or its end, and the cut may fall inside a secret."""
        automaton, pieces = self._pieces
        for index, start, _ in automaton.find_matches_as_indexes(content) if automaton else ():
            form, at = pieces[index]
            before = _shared(content[max(0, start - at) : start][::-1], form[:at][::-1])
            yield start - before, start + _shared(content[start : start + len(form)], form[at:]), ""


def _shared(one: bytes, other: bytes) -> int:
    return next(
        (at for at, pair in enumerate(zip(one, other, strict=False)) if pair[0] != pair[1]), min(len(one), len(other))
    )
