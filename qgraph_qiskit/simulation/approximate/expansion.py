"""Messages corrected by clusters, on histories or on compressed bonds, and the error left."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from qgraph_qiskit._util.threads import spread
from qgraph_qiskit.simulation.approximate import loops
from qgraph_qiskit.simulation.approximate.bases import Basis
from qgraph_qiskit.simulation.approximate.bonds import Bonds, Compressed, Cut
from qgraph_qiskit.simulation.approximate.corners import Sites
from qgraph_qiskit.simulation.approximate.corrections import corrections
from qgraph_qiskit.simulation.approximate.efforts import EFFORTS, FLOPS, PARTS, SCOUT, Selection
from qgraph_qiskit.simulation.approximate.histories import Histories
from qgraph_qiskit.simulation.approximate.method import Attempt, Method, doubt
from qgraph_qiskit.simulation.approximate.series import Series, Terms, sources, terms_of
from qgraph_qiskit.simulation.engine import Cost, Task
from qgraph_qiskit.simulation.network.circuit import Circuit

_PAULIS = dict(zip("IXYZ", np.array(
    [[[1, 0], [0, 1]], [[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]]
), strict=True))  # fmt: skip

# With compressed bonds, rung k uses entry k + 1, and compares it with entry k.
_CUTS = [
    Cut(1e-4, 3, 2**9),
    Cut(1e-5, 5, 2**11),
    Cut(1e-6, 8, 2**13),
    Cut(1e-7, 12, 2**15),
    Cut(3e-9, 16, 2**17),
    Cut(1e-10, 24, 2**19),
]

# What hints at the error, and by what factor: the parts of a correction after the first, two
# that no part shows, and two for compressed bonds. The factors were chosen on small graphs
# against the state vector; `python -m benchmarks.coverage` checks them on others.
_HINTS = {
    "cycles in a smaller basis": 4.0,
    "the next cycles": 1.0,
    "the cycles after those": 1.0,
    "doubles": 0.5,
    "doubles in a smaller basis": 2.5,
    "the next doubles": 1.5,
    "the doubles after those": 1.5,
    "nodes with the same neighbours": 0.2,
    "cycles that overlap under a source": 1.0,
    "smaller bonds": 0.7,
    "the amplitude cut from bonds": 0.15,
}
# What the Schmidt vectors that fade out can change.
_FADED = 1e-8
# An edge is strongly entangled with so much of its weight outside its first Schmidt vector, or
# with so large a sine of twice its angle in some layer.
_MIXED, _NEARLY_CZ = 0.44, 0.96
# The size of the terms that such edges hide, at a `Plan.tangle` of one.
_UNSEEN = 0.03
# Above this tangle, a smaller sine can hide some too.
_TANGLED, _SIZEABLE = 0.25, 0.7
# Deeper circuits go on bonds, unless a node has too many of them.
_DEEPEST_HISTORY, _HIGHEST_DEGREE = 5, 10


class Plan:
    """What does not depend on the parameters: the orbits' terms and the graph's clusters."""

    def __init__(self, task: Task, circuit: Circuit) -> None:
        links = circuit.links
        self.circuit, self.depth = circuit, links.depth
        self.arcs = loops.Arcs(links.num_nodes, links.edges)
        found = [terms_of(orbit, task.program.graph, links) for orbit in task.orbits]
        self.terms = {k: terms for k, terms in enumerate(found) if terms is not None}
        self.efforts = [SCOUT] * (self.arcs.num_corners > 10 * max(links.num_nodes, 200)) + EFFORTS
        self._selections: dict[tuple[int, int], Selection] = {}

    @functools.cached_property
    def likeness(self) -> np.ndarray:
        """See `Arcs.likeness`."""
        return self.arcs.likeness()

    @functools.cached_property
    def tangle(self) -> float:
        """The cycles of up to six edges through an average node, each halved for each edge."""
        rings = loops.cycles(self.arcs, 6, 10 * self.arcs.num_nodes)
        total = sum(r.weights.sum(axis=1) @ (r.sizes * 0.5**r.sizes) for r in rings)
        return float(total) / self.arcs.num_nodes

    def selection(self, rung: int, points: int) -> Selection:
        """Return a rung's clusters, for orbits that need so many points."""
        if (rung, points) not in self._selections:
            longest = 2 * self.depth * points + 1
            self._selections[rung, points] = Selection(
                self.arcs, self.efforts[rung], self.depth, longest
            )
        return self._selections[rung, points]


class Expansion:
    """A `Method`: the loop series around the messages between histories."""

    name, gain = "clusters", 4.0
    # The step of the finite differences, in radians, and whether they are central.
    _step, _is_central = 1e-5, False

    def __init__(self, plan: Plan, params: np.ndarray) -> None:
        self._plan, self._params, self.covered = plan, params, set(plan.terms)
        self._sites: dict[tuple, Histories] = {}

    def cost(self, rung: int, positions: Sequence[int]) -> Cost | None:
        if rung >= min(len(self._plan.efforts), len(_CUTS) - 1):
            return None
        letters, frees, points = _needs([self._plan.terms[k] for k in positions])
        count, runs = len(letters) + 1, 1 + len(frees) * (points - 1)
        seconds, size, side = self._state_cost(rung, count, runs)
        if size > 2**40:
            return Cost(seconds, size)
        clusters = self._plan.selection(rung, points).cost(count, side)
        return Cost(seconds + runs * clusters.seconds, size + clusters.bytes + 2**26)

    def attempt(self, rung: int, positions: Sequence[int], seconds: float) -> Attempt:
        result, orbits = Attempt([], []), self._terms(rung, positions)
        selection = self._plan.selection(rung, _needs([terms for terms, _ in orbits])[2])
        factors, thinnings = np.array(list(_HINTS.values()))[:, None], selection.thinnings()[1:]
        if selection.batches:
            # A change of basis says less, the less the larger one leaves out.
            shares = self._plan.efforts[rung].convergence(self._spectra(rung))
            factors[[0, 4], 0] *= np.power(shares, 0.75)
        for terms, found in orbits:
            changes = factors[: len(found) - 1] * (found[0] - found[1:])
            least = terms.rounding(self._plan.arcs.num_nodes)
            least = np.maximum(least, _FADED * bool(selection.batches) * (least > 0))
            result.values.append(terms.total(found[0]))
            result.errors.append(least + doubt(changes, terms.entries, terms.shape, thinnings))
        return result._replace(unseen=self._unseen(rung)) if selection.batches else result

    def jacobian(self, rung: int, positions: Sequence[int]) -> list[np.ndarray]:
        params, circuit = self._params, self._plan.circuit
        here, gates = self._values(rung, positions), circuit.bind(params)
        slopes = [np.zeros((*value.shape, len(params))) for value in here]
        for k, unit in enumerate(np.eye(len(params))):
            moved = zip(circuit.bind(params + 1e-7 * unit), gates, strict=True)
            if not (speed := max(abs(new - old).max(initial=0) for new, old in moved) / 1e-7):
                continue
            step = self._step / speed
            above = type(self)(self._plan, params + step * unit)._values(rung, positions)
            below = here
            if self._is_central:
                below = type(self)(self._plan, params - step * unit)._values(rung, positions)
            for slope, high, low in zip(slopes, above, below, strict=True):
                slope[..., k] = (high - low) / (step * (1 + self._is_central))
        return slopes

    def _state_cost(self, rung: int, count: int, runs: int) -> tuple[float, int, int]:
        """Return the seconds and bytes of the fixed points, and a typical side of a node."""
        side, arcs = (
            2 ** min(self._plan.depth, 100),
            len(self._plan.arcs) + self._plan.arcs.num_nodes,
        )
        sweeps = (4 + count) * runs + 2 * self._plan.depth * (runs - 1)
        seconds = arcs * sweeps * (16 * side**3 / FLOPS + 1e-8 * side**2)
        return seconds, 16 * arcs * side**2 * ((4 + count) * runs + 2 * count + 2), side

    def _crowding(self, rung: int, source: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the likely size at each node and edge of clusters that no smaller one hints at.

        Where entangled nodes share most of their neighbours, each cycle alone can be dephased
        while a clique is not. Under a source the same counts as a doubt in the slope.
        """
        arcs = self._plan.arcs
        weights = (1 - self._spectra(rung)[:, 0] ** 2).repeat(2)
        mixing = np.bincount(arcs.tail, weights, arcs.num_nodes) / np.maximum(arcs.degrees, 1)
        nodes = (mixing * self._plan.likeness) ** 2 * (1 + source)
        return nodes[:, None], nodes[arcs.edges].mean(axis=1)[:, None, None]

    def _unseen(self, rung: int) -> float | None:
        """See `Attempt`. Such terms are clusters of three or more cycles of strong edges."""
        arcs, tangle = self._plan.arcs, self._plan.tangle
        sines = abs(np.sin(2 * self._plan.circuit.bind(self._params)[0])).max(axis=1)

        def is_knotted(strong: np.ndarray) -> bool:
            edges = arcs.edges[strong]
            return len(edges) > 0 and loops.Arcs(arcs.num_nodes, edges).num_cycles() > 2

        if is_knotted((1 - self._spectra(rung)[:, 0] ** 2 > _MIXED) | (sines > _NEARLY_CZ)):
            return _UNSEEN * min(tangle, 1) ** 3
        return 0.0 if tangle > _TANGLED and is_knotted(sines > _SIZEABLE) else None

    def _spectra(self, rung: int) -> np.ndarray:
        return next(iter(self._sites.values())).spectra(64)

    def _values(self, rung: int, positions: Sequence[int]) -> list[np.ndarray]:
        return [terms.total(found[0]) for terms, found in self._terms(rung, positions, False)]

    def _terms(
        self, rung: int, positions: Sequence[int], hints: bool = True
    ) -> list[tuple[Terms, np.ndarray]]:
        """Return each orbit's weighted terms: at their best, and then less each hint."""
        chosen = [self._plan.terms[k] for k in positions]
        letters, frees, points = _needs(chosen)
        plain, series = self._variants(rung, (letters, "", 0.0, points), hints), {}
        for free in frees or [""]:
            found = [
                self._variants(rung, (letters, free, source, points), hints)
                for source in sources(points)[1:]
            ]
            series[free] = Series(letters, free, *map(np.array, zip(plain, *found, strict=True)))
        fallback = next(iter(series.values()))
        return [(t, series.get(t.free, fallback).values(t) * t.weights) for t in chosen]

    def _variants(self, rung: int, state: tuple, hints: bool) -> list[np.ndarray]:
        letters, free, source, points = state
        if (key := (letters, free, source)) not in self._sites:
            self._sites = {old: sites for old, sites in self._sites.items() if old[0] == letters}
            sweeps = 2 * self._plan.depth * min(points - 1, 2) if source else 0
            gates = self._plan.circuit.bind(self._params)
            plain = self._sites[letters, "", 0.0] if source else None
            self._sites[key] = Histories(self._plan.arcs, *gates, _operators(*key), sweeps, plain)
        return self._corrected(self._sites[key], rung, state, hints)

    def _corrected(self, sites: Sites, rung: int, state: tuple, hints: bool) -> list[np.ndarray]:
        """Return the values of the nodes and of the edges: at their best, and less each hint."""
        *_, source, points = state
        plain, wanted = (sites.nodes, sites.edges), hints | np.isin(range(PARTS), (0, 4))
        totals = [np.zeros((PARTS, *values.shape)) for values in plain]

        def run(key: tuple[Basis, int]) -> tuple[np.ndarray, tuple[np.ndarray, ...]]:
            parts = np.vstack([group.weights for group in batches[key]]).any(axis=0) & wanted
            groups = [group._replace(weights=group.weights[:, parts]) for group in batches[key]]
            kept = [group.weighted() for group in groups if group.weights.any()]
            arcs, (basis, scope) = self._plan.arcs, key
            reach = 0 if scope else 2 * self._plan.depth
            return parts, corrections(sites, arcs, kept, basis=basis, reach=reach) if kept else ()

        if batches := self._plan.selection(rung, points).batches:
            # This finds the Schmidt bases, which the threads share.
            sites.spectra(1)
        for parts, found in spread(run, sorted(batches, reverse=True)):
            for total, changes in zip(totals, found, strict=False):
                total[parts] += changes
        result, overlap = [], source * abs(totals[0][0]).sum()
        for values, total, crowd in zip(plain, totals, self._crowding(rung, source), strict=True):
            total[[1, 5]] -= total[[0, 4]]
            best = values + total[0] + total[4]
            result.append(
                np.concatenate(
                    [[best], best - total[1:], [best + crowd, best + overlap * total[0]]]
                )
            )
        return result


class CompressedExpansion(Expansion):
    """A `Method`: the same series on compressed bonds."""

    name, gain = "bonds", 20.0
    # A smaller step would be cut from the bonds where an angle is zero.
    _step, _is_central = 0.01, True

    def __init__(self, plan: Plan, params: np.ndarray) -> None:
        super().__init__(plan, params)
        self._gates = plan.circuit.bind(params)
        self._states: dict[int, Compressed] = {}

    def _spectra(self, rung: int) -> np.ndarray:
        return self._state(rung + 1).spectra

    def _state(self, cut: int) -> Compressed:
        if cut not in self._states:
            self._states.pop(cut - 2, None)
            self._states[cut] = Compressed(self._plan.arcs, *self._gates, _CUTS[cut])
        return self._states[cut]

    def _state_cost(self, rung: int, count: int, runs: int) -> tuple[float, int, int]:
        arcs, depth, largest = self._plan.arcs, self._plan.depth, _CUTS[rung + 1].largest
        # Bonds grow by about a half from one rung to the next.
        known = self._states.get(rung)
        bonds = 1.6 * known.sizes if known else np.full(len(arcs) // 2, 6.0)
        volumes = np.exp(
            np.minimum(np.bincount(arcs.tail, np.log(bonds).repeat(2)), np.log(largest))
        )
        passes = depth + (runs > 1) * runs * depth * arcs.degrees.mean()
        each = 2e-5 + 40 * volumes[arcs.tail] * (bonds.repeat(2) + 4) / FLOPS
        seconds = passes * each.sum() + depth * 2e-8 * (bonds**3 + 20 * bonds**2).sum()
        return seconds, int(200 * volumes.sum() + 300 * len(arcs) * bonds.max(initial=1) ** 2), 48

    def _variants(self, rung: int, state: tuple, hints: bool) -> list[np.ndarray]:
        letters, free, source, points = state
        operators, arcs = _operators(letters, free, source), self._plan.arcs
        sweeps = 0 if points == 1 else self._plan.depth + 2 if arcs.num_cycles() else 2
        sites = Bonds(self._state(rung + 1), operators, sweeps)
        result = self._corrected(sites, rung, state, hints)
        if not hints:
            return result
        rough = Bonds(self._state(rung), operators, sweeps)
        lost = np.bincount(arcs.tail, self._state(rung + 1).lost.repeat(2), arcs.num_nodes)
        shifts = (
            (rough.nodes - sites.nodes, lost[:, None] ** 0.5),
            (rough.edges - sites.edges, lost[arcs.edges].mean(axis=1)[:, None, None] ** 0.5),
        )
        return [
            np.concatenate([found, [found[0] + smaller, found[0] + cut]])
            for found, (smaller, cut) in zip(result, shifts, strict=True)
        ]


def methods(plan: Plan, engine: str | None) -> list[Callable[[np.ndarray], Method]]:
    """Return the series on histories or on bonds, whichever was asked for or is cheaper."""
    kinds: list[type[Expansion]] = [Expansion]
    if plan.arcs.degrees.max(initial=0) <= _HIGHEST_DEGREE:
        kinds.append(CompressedExpansion)
    if engine in ("clusters", "bonds"):
        kinds = [kind for kind in kinds if kind.name == engine]
    elif plan.depth > _DEEPEST_HISTORY:
        kinds.reverse()
    return [functools.partial(kind, plan) for kind in kinds[:1]]


def _needs(terms: Sequence[Terms]) -> tuple[str, list[str], int]:
    """Return all the letters of some orbits, their free ones, and the most points."""
    letters = {letter for item in terms for letter in item.pins + item.free} - {"I"}
    frees = sorted({item.free for item in terms} - {""})
    return "".join(sorted(letters)), frees, max(item.points for item in terms)


def _operators(letters: str, free: str, source: float) -> np.ndarray:
    first = _PAULIS["I"] + source * _PAULIS[free or "I"]
    return np.array([first, *(_PAULIS[letter] for letter in letters)])
