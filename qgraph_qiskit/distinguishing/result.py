"""What a comparison of graphs found, and the evidence for it."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from qgraph_qiskit.distinguishing.refinement import closest_pair
from qgraph_qiskit.symmetry import Orbit


@dataclass(frozen=True, eq=False)
class Witness:
    """Why two graphs are not isomorphic.

    Attributes:
        graphs: Their positions.
        depth: The least depth that separated them; 0 if their node counts differ.
        observable: The one that differs most at the first setting that separated them; None if
            their node counts differ.
        values: Its normalised value on each graph, or for a node or matrix output the sorted
            entry that differs most; or else the node counts.
        threshold: The most that rounding can put between equal values.
        params: The angles.
    """

    graphs: tuple[int, int]
    depth: int
    observable: Orbit | None
    values: tuple[float, float]
    threshold: float
    params: np.ndarray

    @property
    def margin(self) -> float:
        """The difference between the two values."""
        return abs(self.values[0] - self.values[1])

    def __str__(self) -> str:
        pair = "Graphs {} and {}".format(*self.graphs)
        if self.observable is None:
            return "{} have {} and {} nodes.".format(pair, *self.values)
        return (
            f"{pair} differ by {self.margin:.1e} in '{self.observable}' at depth {self.depth} "
            f"(threshold {self.threshold:.1e})."
        )


@dataclass(frozen=True, eq=False)
class Stage:
    """One evaluation of the graphs of one size that still shared a class.

    Attributes:
        depth: Of the encoding.
        num_nodes: Of the graphs.
        observables: A name for what was evaluated.
        params: The angles.
        thresholds: The most that rounding can put between equal values, in each member's class.
        spread: The largest difference left within a class; among isomorphic graphs, the rounding
            error that really occurred.
        members: The graphs' positions, rising.
        before: Each member's class before this stage, numbered from 0.
        after: And after it.
        values: The members' invariants; only the columns that vary, and none if nothing split.
        columns: The orbit of each column.
    """

    depth: int
    num_nodes: int
    observables: str
    params: np.ndarray
    thresholds: np.ndarray = field(repr=False)
    spread: float
    members: np.ndarray = field(repr=False)
    before: np.ndarray = field(repr=False)
    after: np.ndarray = field(repr=False)
    values: np.ndarray = field(repr=False)
    columns: tuple[Orbit, ...] = field(repr=False)

    @property
    def threshold(self) -> float:
        """The largest of `thresholds`."""
        return float(self.thresholds.max())

    @property
    def new_classes(self) -> int:
        """By how many the classes grew."""
        return int(self.after.max() - self.before.max())

    @cached_property
    def closest(self) -> Witness | None:
        """The pair that this stage separated by the least margin, if it separated any."""
        if not self.new_classes:
            return None
        return self.witness(*self.members[list(closest_pair(self.before, self.after, self.values))])

    def witness(self, first: int, second: int) -> Witness | None:
        """Return the evidence, if this is the stage that separated two graphs."""
        a, b = np.searchsorted(self.members, [first, second]) % len(self.members)
        present = (self.members[a], self.members[b]) == (first, second)
        if not present or self.before[a] != self.before[b] or self.after[a] == self.after[b]:
            return None
        column = abs(self.values[a] - self.values[b]).argmax()
        values = float(self.values[a, column]), float(self.values[b, column])
        pair, threshold = (int(first), int(second)), float(self.thresholds[a])
        return Witness(pair, self.depth, self.columns[column], values, threshold, self.params)


@dataclass(frozen=True)
class Skipped:
    """Observables that were too costly for some graphs, and so were not evaluated."""

    depth: int
    observables: str
    graphs: tuple[int, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Distinction:
    """A partition of graphs. Graphs in different classes are not isomorphic.

    Graphs in one class may still differ: the model did not separate them.

    Attributes:
        labels: Each graph's class, numbered in order of first appearance.
        num_nodes: Each graph's size. Graphs of different sizes never share a class.
        stages: Every evaluation, in order.
        skipped: What was too costly to evaluate, on graphs that its depth did not separate.
    """

    labels: np.ndarray
    num_nodes: np.ndarray
    stages: tuple[Stage, ...]
    skipped: tuple[Skipped, ...]

    @cached_property
    def classes(self) -> list[list[int]]:
        """The positions of the graphs in each class, ordered by their first graph."""
        classes: list[list[int]] = [[] for _ in range(self.labels.max(initial=-1) + 1)]
        for position, label in enumerate(self.labels.tolist()):
            classes[label].append(position)
        return classes

    @property
    def unresolved(self) -> list[list[int]]:
        """The classes of more than one graph."""
        return [members for members in self.classes if len(members) > 1]

    @property
    def separated(self) -> bool:
        """Whether every graph is alone in its class."""
        return len(self.classes) == len(self.labels)

    @property
    def depth(self) -> int | None:
        """The least depth that separates all graphs; 0 if sizes do, and None if none tried did."""
        return max((stage.depth for stage in self.stages), default=0) if self.separated else None

    @property
    def closest(self) -> Witness | None:
        """Of the pairs that the model separated, the one with the least margin."""
        witnesses = [stage.closest for stage in self.stages if stage.closest]
        return min(witnesses, key=lambda witness: witness.margin, default=None)

    @property
    def margin(self) -> float | None:
        """The margin of `closest`."""
        return self.closest.margin if self.closest else None

    def witness(self, first: int, second: int) -> Witness | None:
        """Return the evidence that two graphs differ, or None if they share a class."""
        count = len(self.labels)
        if not all(-count <= operator.index(position) < count for position in (first, second)):
            raise IndexError(f"Graphs are numbered 0 to {count - 1}, got {first} and {second}.")
        first, second = int(first) % count, int(second) % count
        sizes = int(self.num_nodes[first]), int(self.num_nodes[second])
        if sizes[0] != sizes[1]:
            return Witness((first, second), 0, None, sizes, 0.0, np.empty(0))
        return next(filter(None, (stage.witness(first, second) for stage in self.stages)), None)

    def stage_rows(self) -> list[dict[str, Any]]:
        """Return a row for each stage, for `pandas.DataFrame` or a report."""
        rows, classes = [], len(set(self.num_nodes.tolist()))
        for stage in self.stages:
            classes += stage.new_classes
            rows.append(
                {
                    "depth": stage.depth,
                    "num_nodes": stage.num_nodes,
                    "observables": stage.observables,
                    "evaluated": len(stage.members),
                    "classes": classes,
                    "margin": stage.closest and stage.closest.margin,
                    "observable": stage.closest and str(stage.closest.observable),
                    "threshold": stage.threshold,
                    "spread": stage.spread,
                    "angles": " ".join(map(repr, stage.params.tolist())),
                }
            )
        return rows

    def summary(self, numbers: Sequence[int] | None = None) -> str:
        """Describe the result in a few lines, calling the graphs by `numbers` or by position."""
        names = range(len(self.labels)) if numbers is None else numbers

        def some(positions: Sequence[int], most: int) -> str:
            shown = [str(names[position]) for position in positions[:most]]
            return ", ".join(shown + ["..."] * (len(positions) > most))

        graphs, classes = len(self.labels), len(self.classes)
        lines = [
            f"{graphs:,} graph{'s' * (graphs != 1)} in {classes:,} class{'es' * (classes != 1)}."
        ]
        if self.depth:
            lines[0] += f" Depth {self.depth} separates them all."
        elif self.separated and graphs > 1:
            lines[0] += " No two have the same number of nodes."
        if closest := self.closest:
            first, second = closest.graphs
            named = replace(closest, graphs=(names[first], names[second]))
            lines.append(f"Closest pair: {named}".replace("Graphs", "graphs", 1))
        if shared := self.unresolved:
            shown = ", ".join(f"[{some(members, 8)}]" for members in shared[:5])
            more = f" and {len(shared) - 5:,} more" * (len(shared) > 5)
            lines.append(f"Not separated up to depth {self.stages[-1].depth}: {shown}{more}.")
            lines.append("Graphs that were not separated may still differ.")
        for skipped in self.skipped[:6]:
            lines.append(
                f"Too costly, so not tried at depth {skipped.depth} on graphs "
                f"{some(skipped.graphs, 4)}: {skipped.observables}."
            )
        return "\n".join(lines + ["..."] * (len(self.skipped) > 6))

    def __repr__(self) -> str:
        return self.summary()
