"""`distinguish`: refining a partition of graphs by depth, observables and angles in turn."""

import math
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qgraph_qiskit._util.checks import whole_number
from qgraph_qiskit._util.progress import progress_bar
from qgraph_qiskit._util.threads import map_chunks
from qgraph_qiskit.distinguishing import tiers
from qgraph_qiskit.distinguishing.angles import (
    angled_orbits,
    deepened,
    generic_angles,
    unit_exponents,
)
from qgraph_qiskit.distinguishing.copies import normal_form
from qgraph_qiskit.distinguishing.invariants import column_orbits, invariant_rows
from qgraph_qiskit.distinguishing.refinement import classes_of, refine, spread, unresolved
from qgraph_qiskit.distinguishing.result import Distinction, Skipped, Stage
from qgraph_qiskit.distinguishing.store import RowStore
from qgraph_qiskit.distinguishing.tiers import Observables, Tier
from qgraph_qiskit.encoding import Angle, Encoding, Pulse, qaoa
from qgraph_qiskit.graphs import Graph, as_graphs, check_categories
from qgraph_qiskit.simulation.batch import check_request
from qgraph_qiskit.symmetry import Orbit

MAX_DEPTH = 200
SETTINGS = 3
SECONDS = 2.0
# A chunk is what a worker gets at once, and the most that an interruption loses.
_CHUNK_SECONDS, _CHUNK_GRAPHS = 1.0, 512
# Angles also serve weights that are this many powers of two from the unit they were drawn for.
_NEAR = 2


def distinguish(
    graphs: Any,
    encoding: Encoding | None = None,
    observables: str | Orbit | Iterable[str | Orbit] | None = None,
    max_weight: int | None = None,
    *,
    max_depth: int | None = None,
    settings: int = SETTINGS,
    params: ArrayLike | None = None,
    seed: int = 0,
    seconds: float = SECONDS,
    store: str | os.PathLike[str] | None = None,
    skip_copies: bool = True,
) -> Distinction:
    """Partition graphs by a model's exact values. Isomorphic graphs always share a class.

    Graphs are split by node count, then wherever a normalised value differs by more than rounding
    can explain. Only those that still share a class go on to the next angles, weight or depth.

    Args:
        graphs: The family.
        encoding: `qaoa(1)` by default.
        observables: Orbits, or the names "M1", "M2" and "M3"; by default M1 and M2. Node and
            matrix outputs are compared as sorted lists.
        max_weight: Evaluate the families up to this weight, whatever it costs. By default all
            weights, as far as `seconds` allows; the result says what was left out.
        max_depth: Repeat the encoding's layers, up to this depth, while graphs share a class.
        settings: How many random settings of the angles to try at each depth.
        params: Angles to use in place of random ones: one setting, or one a row.
        seed: Of the random angles.
        seconds: Without `max_weight`, weights above 2 are left out where one evaluation is
            estimated to take longer than this, or more than 2 GiB. `math.inf` lifts both limits.
        store: A folder that keeps the values, so that the same call resumes a stopped run.
        skip_copies: Above 20 nodes, stop evaluating a class once a relabelling is found that maps
            its graphs onto each other. This saves time and never changes the classes.

    Raises:
        MemoryError: No exact engine can run a graph. It is raised before any work.

    Example:
        >>> from qgraph_qiskit.graphs.families import rook, shrikhande
        >>> result = distinguish([shrikhande(), rook(), rook().permuted(range(15, -1, -1))])
        >>> result.classes, result.witness(0, 1).depth
        ([[0], [1, 2]], 1)
    """
    encoding = qaoa(1) if encoding is None else encoding
    check_request(encoding, None)
    if not isinstance(seconds, int | float | np.number) or not seconds >= 0:
        raise ValueError(f"seconds must be a number of at least 0, got {seconds!r}.")
    max_weight = None if max_weight is None else whole_number("max_weight", max_weight)
    max_depth = None if max_depth is None else whole_number("max_depth", max_depth, 1, MAX_DEPTH)
    settings, seed = whole_number("settings", settings, 1), whole_number("seed", seed)
    wanted, encodings = Observables.parse(observables, max_weight), deepened(encoding, max_depth)
    given = None if params is None else _given_angles(encodings, params)
    graphs = as_graphs(graphs)
    check_categories((name for name, _ in _inputs(encoding, wanted)), graphs)
    search = _Search(graphs, wanted, seconds if wanted.open_ended else math.inf, store)
    search.refuse_early(encoding)
    search.inputs = _inputs(encoding, wanted) if skip_copies else []
    for depth, deeper in encodings.items():
        count = settings if deeper.num_params else 1
        for members, units in search.batches(angled_orbits(deeper) if given is None else []):
            angles = generic_angles(deeper, count, seed, units) if given is None else given
            search.try_depth(depth, deeper, angles, members)
    return search.result()


def _given_angles(encodings: dict[int, Encoding], params: Any) -> np.ndarray:
    encoding, *deeper = encodings.values()
    if deeper:
        raise ValueError("params holds the angles of one depth, so leave out max_depth or params.")
    rows = params if np.ndim(params) == 2 and len(params) else [params]
    return np.array([encoding.check_params(row) for row in rows])


def _inputs(encoding: Encoding, wanted: Observables) -> list[tuple[str, int]]:
    """Return the name and order of each tensor that the model may read."""
    orbits = [*wanted.orbits, *(orbit for _, orbit in angled_orbits(encoding))]
    orbits += [o for layer in encoding.layers if isinstance(layer, Pulse) for o in layer.orbits]
    return sorted({("x", 2), *((o.input, len(o.input_indices)) for o in orbits if o.input)})


@dataclass
class _Search:
    """The partition so far, and what led to it.

    Attributes:
        inputs: The tensors in which copies must agree; none if copies are not sought.
        copies: Whether each graph's class was shown to hold only copies.
    """

    graphs: list[Graph]
    wanted: Observables
    seconds: float
    store: str | os.PathLike[str] | None
    inputs: list[tuple[str, int]] = field(default_factory=list)
    stages: list[Stage] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.sizes = np.array([graph.num_nodes for graph in self.graphs], np.intp)
        self.labels = np.unique(self.sizes, return_inverse=True)[1]
        self.copies = np.zeros(len(self.graphs), bool)
        self._form = cache(lambda position: normal_form(self.graphs[position], self.inputs))

    def batches(
        self, terms: list[tuple[Angle, Orbit]]
    ) -> Iterator[tuple[np.ndarray, dict[int, int]]]:
        """Yield classes of one size and one unit of weight together, with that unit.

        A class comes again if its unit has changed by then, as graphs of another scale left it.
        """
        tried: dict[int, tuple[dict[int, int], ...]] = {}
        while True:
            batches: dict[tuple, list[int]] = {}
            for members in self._classes(np.arange(len(self.graphs))):
                units = unit_exponents(terms, [self.graphs[position] for position in members])
                earlier = tried.get(members[0], ())
                if all(any(abs(units[k] - old[k]) > _NEAR for k in old) for old in earlier):
                    tried |= dict.fromkeys(members, (*earlier, units))
                    batches.setdefault((self.sizes[members[0]], *units.items()), []).extend(members)
            if not batches:
                return
            for (_, *items), members in sorted(batches.items()):
                yield np.sort(members), dict(items)

    def refuse_early(self, encoding: Encoding) -> None:
        """Raise if what must be evaluated does not fit."""
        pending = unresolved(self.labels)
        for position in pending[self.sizes[pending] > tiers.SMALL].tolist():
            graph = self.graphs[position]
            tier = tiers.ladder(self.wanted, graph.num_nodes)[0 if self.wanted.open_ended else -1]
            try:
                tiers.required_cost(encoding, graph, tier)
            except MemoryError as error:
                raise MemoryError(f"Graph {position} is too large. {error}") from None

    def try_depth(
        self, depth: int, encoding: Encoding, angles: np.ndarray, members: np.ndarray
    ) -> None:
        """Refine graphs of one size by each tier of observables at each setting."""
        graphs = [self.graphs[position] for position in members.tolist()]
        ladder = tiers.ladder(self.wanted, graphs[0].num_nodes)
        left_out = {}
        for k, tier in enumerate(tiers.worthwhile(ladder, encoding, graphs, self.seconds)):
            if not len(members := self._pending(members)):
                return
            chosen, each = self._affordable(
                encoding, tier, members, self.seconds if k else math.inf
            )
            whole = self.wanted.open_ended and tier is ladder[-1]
            left_out[tier.name + " at all weights" * whole] = np.setdiff1d(members, chosen)
            for params in angles:
                if len(chosen := self._pending(chosen)):
                    rows = self._rows(encoding, params, tier, chosen, each)
                    self._split(depth, params, tier, chosen, rows)
                    if self.inputs and graphs[0].num_nodes > tiers.SMALL:
                        self._find_copies(chosen)
        for name, left in left_out.items():
            if len(left := self._pending(left)):
                self.skipped.append(Skipped(depth, name, tuple(left.tolist())))

    def _pending(self, members: np.ndarray) -> np.ndarray:
        members = members[~self.copies[members]]
        return members[unresolved(self.labels[members])]

    def _classes(self, members: np.ndarray) -> list[list[int]]:
        return [rows.tolist() for rows in classes_of(self.labels, self._pending(members))]

    def _find_copies(self, members: np.ndarray) -> None:
        for first, *others in self._classes(members):
            if (form := self._form(first)) and all(self._form(k) == form for k in others):
                self.copies[[first, *others]] = True

    def _affordable(
        self, encoding: Encoding, tier: Tier, members: np.ndarray, seconds: float
    ) -> tuple[np.ndarray, float]:
        """Return the members of the classes that can be evaluated whole, and the time for one."""
        small = self.sizes[members[0]] <= tiers.SMALL
        dropped, longest = set(), 0.0
        for position in members[:1] if small else members:
            if (label := self.labels[position]) not in dropped:
                cost = tiers.cost(encoding, self.graphs[position], tier)
                if cost is not None and (small or tiers.within(cost, seconds)):
                    longest = max(longest, cost.seconds)
                else:
                    dropped.add(label)
        return members[~np.isin(self.labels[members], list(dropped))], longest

    def _rows(
        self, encoding: Encoding, params: np.ndarray, tier: Tier, members: np.ndarray, each: float
    ) -> np.ndarray:
        """Return `invariant_rows` of the members, computing those that the store lacks."""
        store = None if self.store is None else RowStore(self.store, encoding, params, tier.orbits)
        rows = store.read() if store else {}
        graphs = [self.graphs[position] for position in members.tolist()]
        missing = {graph.digest: graph for graph in graphs if graph.digest not in rows}
        digests, done = list(missing), 0
        size = int(np.clip(_CHUNK_SECONDS / max(each, 1e-6), 1, _CHUNK_GRAPHS))
        compute = partial(invariant_rows, encoding, params, tier.orbits)
        with progress_bar(None, len(missing), tier.name, "graphs", leave=False) as bar:
            for block in map_chunks(compute, missing.values(), size):
                own, done = digests[done : done + len(block)], done + len(block)
                if store:
                    store.write(own, block)
                rows.update(zip(own, block, strict=True))
                bar.update(len(block))
        return np.array([rows[graph.digest] for graph in graphs])

    def _split(
        self, depth: int, params: np.ndarray, tier: Tier, members: np.ndarray, rows: np.ndarray
    ) -> None:
        if not (finite := np.isfinite(rows).all(axis=1)).all():
            raise ValueError(
                f"The weights of graph {members[finite.argmin()]} overflow. Scale them down."
            )
        before, values = np.unique(self.labels[members], return_inverse=True)[1], rows[:, 1:]
        bounds = np.zeros(len(members))
        np.maximum.at(bounds, before, rows[:, 0])
        thresholds = 2 * bounds[before]
        varying = np.flatnonzero(np.ptp(values, axis=0) > thresholds.min())
        after = refine(before, values[:, varying], thresholds)
        self.labels[members] = len(self.labels) + after
        self.labels = np.unique(self.labels, return_inverse=True)[1]
        kept = varying if after.max() > before.max() else varying[:0]
        n = int(self.sizes[members[0]])
        self.stages.append(
            Stage(
                depth=depth,
                num_nodes=n,
                observables=tier.name,
                params=params,
                thresholds=thresholds,
                spread=spread(after, values),
                members=members,
                before=before,
                after=after,
                values=values[:, kept],
                columns=tuple(tier.orbits[k] for k in column_orbits(tier.orbits, n)[kept]),
            )
        )

    def result(self) -> Distinction:
        """Number the classes by first appearance."""
        firsts = np.unique(self.labels, return_index=True)[1]
        labels = np.argsort(np.argsort(firsts))[self.labels]
        return Distinction(labels, self.sizes, tuple(self.stages), tuple(self.skipped))
