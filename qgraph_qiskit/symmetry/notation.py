"""Parsing and printing the text of an orbit."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple, NoReturn

from qgraph_qiskit.graphs.convert import MAX_NODES

LETTERS = "XYZ"

_FACTOR = re.compile(
    r"(?P<name>[\w.%~][\w.%~=+-]*)\[(?P<indices>[^\[\]]*)\]|(?P<word>\w+)(?:\^(?P<count>\d+))?(?![\w\[^])"
)
_INDEX = re.compile(r"[^\W\d]\w*")


class Pattern(NamedTuple):
    """What defines an orbit. Indices are numbered in order of appearance, input first."""

    input: str | None
    input_indices: tuple[int, ...]
    output_indices: tuple[int, ...]
    pins: str
    counts: tuple[int, ...]


def spell(pattern: Pattern) -> str:
    """Return the one text that all equal orbits print as."""
    parts = [f"{pattern.input}[{_names(pattern.input_indices)}]"] if pattern.input else []
    parts += [f"{pin}[{_names([index])}]" for index, pin in enumerate(pattern.pins) if pin != "I"]
    parts += [
        letter if count == 1 else f"{letter}^{count}"
        for letter, count in zip(LETTERS, pattern.counts, strict=True)
        if count
    ]
    text = " ".join(parts) or "I"
    return f"{text} -> {_names(pattern.output_indices)}" if pattern.output_indices else text


def _names(indices: Iterable[int]) -> str:
    return ",".join("ijklmnopqrs"[index] if index < 11 else f"i{index}" for index in indices)


def parse(text: str) -> Pattern:
    """Read an orbit's text, raising a ValueError that points at the fault."""
    return _Parser(text).pattern()


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.input: str | None = None
        self.inputs: list[str] = []
        self.outputs: list[str] = []
        self.pins: dict[str, tuple[str, int]] = {}
        self.free: list[tuple[str, int, int]] = []

    def fail(self, position: int, reason: str) -> NoReturn:
        raise ValueError(
            f"Cannot read the orbit {self.text!r}: {reason}\n    {self.text}\n    {' ' * position}^"
        )

    def pattern(self) -> Pattern:
        body, arrow, outputs = self.text.partition("->")
        if arrow:
            self.outputs = self.indices(outputs, len(body) + 2)
        if not body.strip():
            self.fail(0, "it names no operator; the identity is 'I'.")
        position = len(body) if body.strip() == "I" else 0
        while rest := body[position:].lstrip():
            position = self.factor(body, len(body) - len(rest))
        for name in self.outputs:
            if len(name) > 1 and name.isalpha() and name not in [*self.inputs, *self.pins]:
                spelling = ",".join(name)
                self.fail(self.text.rindex(name), f"indices need commas, as in {spelling!r}.")
        number = {name: k for k, name in enumerate(dict.fromkeys(self.inputs + self.outputs))}
        loose = [pin for name, pin in self.pins.items() if name not in number]
        counts = Counter(letter for letter, _ in loose)
        for letter, count, _ in self.free:
            counts[letter] += count
        pattern = Pattern(
            self.input,
            tuple(number[name] for name in self.inputs),
            tuple(number[name] for name in self.outputs),
            "".join(self.pins.get(name, "I")[0] for name in number),
            tuple(counts[letter] for letter in LETTERS),
        )
        self.check(pattern, loose)
        return pattern

    def check(self, pattern: Pattern, loose: list[tuple[str, int]]) -> None:
        if loose:
            outputs = ",".join(dict.fromkeys([*self.outputs, *self.pins]))
            self.fail(
                loose[0][1],
                "a pinned letter needs an index of the input or the output. Write "
                f"{spell(pattern)!r} to sum over its nodes, or "
                f"'{self.text.partition('->')[0].strip()} -> {outputs}' to keep them apart.",
            )
        for k, (letter, _, position) in enumerate(self.free):
            if any(letter == earlier for earlier, _, _ in self.free[:k]):
                self.fail(position, f"{letter} stands twice. Write {spell(pattern)!r}.")

    def factor(self, body: str, start: int) -> int:
        """Read the factor at `start` and return where it ends."""
        match = _FACTOR.match(body, start)
        if match is None:
            self.fail(start, "expected a factor such as 'x[i,j]', 'Z[i]', 'Z' or 'Z^2'.")
        name = match["name"] or match["word"]
        if name == "I":
            self.fail(start, "'I' stands only alone; a node without a letter holds the identity.")
        if match["word"]:
            if name not in tuple(LETTERS):
                self.fail(start, _advice(name))
            if (count := int(match["count"] or 1)) > MAX_NODES:
                self.fail(start, f"no graph has more than {MAX_NODES:,} nodes to put letters on.")
            self.free.append((name, count, start))
            return match.end()
        indices = self.indices(match["indices"], match.start("indices"))
        if name in tuple(LETTERS):
            if len(indices) != 1 or indices[0] in self.pins:
                self.fail(start, "each pinned letter takes one index, and each index one letter.")
            self.pins[indices[0]] = (name, start)
        elif self.input is not None:
            self.fail(start, f"an orbit has one input, and {self.input!r} came first.")
        elif name == "x" and len(indices) != 2:
            self.fail(start, "the adjacency matrix x takes two indices; the Pauli letter is X.")
        else:
            self.input, self.inputs = name, indices
        return match.end()

    def indices(self, text: str, position: int) -> list[str]:
        names = []
        for part in text.split(","):
            if not _INDEX.fullmatch(part.strip()):
                self.fail(position, "expected index letters separated by commas, such as 'i,j'.")
            names.append(part.strip())
            position += len(part) + 1
        return names


def _advice(word: str) -> str:
    if not set(word.upper()) <= set(LETTERS):
        return f"{word!r} is not X, Y or Z, and an input needs indices, as in '{word}[i]'."
    counts = tuple(word.upper().count(letter) for letter in LETTERS)
    advice = f"write {spell(Pattern(None, (), (), '', counts))!r} for the sum over all nodes"
    if len(word) == 2:
        advice += f", or {spell(Pattern('x', (0, 1), (), word.upper(), (0, 0, 0)))!r} over edges"
    return advice + "."
