"""Values of Pauli strings, each by contracting the network of its light cone.

Gates outside a string's cone cancel. So a node has variables only up to the layer in which it joins
the cone, and there it is not flipped: far nodes are cheap, and so are the cycles through them.
Letters are numbered I, X, Y, Z.
"""

import math
import sys

import numpy as np

from qgraph_qiskit._util.memory import fits
from qgraph_qiskit._util.threads import checkpoint, spread, threads
from qgraph_qiskit.simulation.network.circuit import Links
from qgraph_qiskit.simulation.network.contraction import PLANNING, best_plan, plan
from qgraph_qiskit.simulation.network.gates import Gates, kernel, pull_table, table_of
from qgraph_qiskit.simulation.network.ordering import Network
from qgraph_qiskit.simulation.network.tape import differentiate, run, schedule
from qgraph_qiskit.simulation.statevector.simd import helper

# About so many seconds in all go into the search for good orders.
_PATIENCE = 0.25
# Work is handed out in pieces of about so many seconds at most, so that Ctrl-C is heard.
_PIECE = 0.25
_WORTH_A_THREAD = 5e-4
# A cost is given in about so many seconds.
_MOST_PLANNING = 1.0


class Cones:
    """Plans for some strings, which hold for any gates.

    Args:
        links: The coupled qubits.
        sites: Shape (strings, weight): each string's distinct nodes, padded with -1.
        letters: The letter on each site. The first site's is ignored: it takes all four.
        gradients: Whether `seconds` and `size` should cover `pull`.
        limit: Planning stops once the time is sure or very likely to exceed so many seconds.
            With a limit, a plan that is slow to make is costed from a sample and finished on use.

    Attributes:
        seconds: The rough time on one core; infinite if a cone is too tangled for any plan.
        times: The seconds of each string, if there is no limit.
    """

    def __init__(
        self,
        links: Links,
        sites: np.ndarray,
        letters: np.ndarray,
        gradients: bool = False,
        limit: float = math.inf,
    ) -> None:
        self.links, count = links, len(sites)
        self.strings = np.ascontiguousarray(sites, np.intp), np.ascontiguousarray(letters, np.intp)
        # Each string's attempt, slices and arena, and its seconds.
        self.plans, self.times = np.zeros((count, 3), np.intp), np.zeros(count)
        self._options = gradients, min(_PATIENCE, limit / 8) / max(count, 1), limit < math.inf
        sampled = np.arange(count) % (count // 16 + 1) == 0
        planning = self._study(np.flatnonzero(sampled), limit) * count / max(sampled.sum(), 1)
        # These strings are still to be planned.
        self._unplanned = np.flatnonzero(~sampled)
        self.seconds = float(self.times.sum()) * count / max(int(sampled.sum()), 1)
        if limit == math.inf or (self.seconds < 4 * limit and planning < _MOST_PLANNING):
            self._finish(limit)

    @property
    def size(self) -> int:
        """The bytes needed."""
        links, gradients = self.links, self._options[0]
        tables = 16 * (links.num_nodes + len(links.edges)) * (links.depth + 1) + 4 * len(self.times)
        shares = threads() if self.plans[:, 1].sum() > 1 else 1
        arena = 8 * int(self.plans[:, 2].max(initial=0))
        return shares * arena + 16 * tables * (2 + shares) * (1 + gradients)

    def _study(self, chosen: np.ndarray, limit: float) -> float:
        """Plan strings until they take `limit` seconds. Return the rough time of planning them."""
        totals = np.zeros(2)

        def study(some: np.ndarray) -> None:
            if totals[0] <= limit:
                leaves = _study(
                    some, self.links, self.strings, self._options, self.plans, self.times
                )
                totals[:] += self.times[some].sum(), PLANNING * leaves

        spread(study, np.array_split(chosen, len(chosen) // 128 + 1))
        return totals[1]

    def _finish(self, limit: float) -> None:
        if len(self._unplanned):
            self._study(self._unplanned, limit)
            self.seconds, self._unplanned = float(self.times.sum()), self._unplanned[:0]

    def values(self, gates: Gates) -> np.ndarray:
        """Return shape (strings, 4): the values with each letter on the first site."""
        table, count = table_of(gates), len(self.times)
        return self._run(table, np.arange(count), 0, 4 * count).real.reshape(count, 4)

    def pull(self, gates: Gates, cotangents: np.ndarray) -> Gates:
        """Return the gradient by the gates, given that by `values`."""
        table = table_of(gates)
        source, used = np.concatenate([table, cotangents.ravel()]), cotangents.any(axis=1)
        return pull_table(gates, self._run(source, np.flatnonzero(used), len(table), len(table)))

    def _run(self, source: np.ndarray, chosen: np.ndarray, seeds: int, length: int) -> np.ndarray:
        self._finish(sys.float_info.max)
        seconds = float(self.times[chosen].sum())
        if not (self.plans[chosen, 1].all() and fits(self.size)):
            raise MemoryError(
                "The light cone of a term has too many cycles to be contracted in the memory "
                "available. Use fewer layers, or give a tolerance."
            )
        shares = threads() if seconds > _WORTH_A_THREAD else 1
        piece = min(_PIECE, seconds / (4 * shares)) if shares > 1 else _PIECE
        pieces = iter(self._pieces(chosen, piece))

        def work(_: int) -> np.ndarray:
            sink, arena = np.zeros(length, complex), np.empty(self.plans[chosen, 2].max(initial=0))
            for items in pieces:
                checkpoint()
                arena = _contract(items, self.links, self.strings, seeds, arena, source, sink)
            return sink

        return sum(spread(work, range(shares)), np.zeros(length, complex))

    def _pieces(self, chosen: np.ndarray, seconds: float) -> list[np.ndarray]:
        """Return lists of a string, its attempt and a range of its slices, the slowest first."""
        chosen = chosen[np.argsort(-self.times[chosen], kind="stable")]
        times, (attempts, slices, _) = self.times[chosen], self.plans[chosen].T
        parts = np.minimum(slices, np.ceil(times / (seconds or 1)).astype(np.intp))
        own = np.arange(len(chosen)).repeat(parts)
        rank, width = np.arange(len(own)) - (parts.cumsum() - parts)[own], -(-slices // parts)[own]
        ends = np.minimum((rank + 1) * width, slices[own])
        items = np.column_stack([chosen[own], attempts[own], rank * width, ends])
        turns = (times / parts)[own].cumsum() // (seconds or 1)
        return np.split(items, np.flatnonzero(np.diff(turns)) + 1)


@helper
def _cone(
    links: Links, strings: tuple[np.ndarray, np.ndarray], row: int, scratch: np.ndarray
) -> Network:
    """Return a string's network, on the table of `table_of`. `scratch` is -1 before and after."""
    (sites, letters), n, depth = strings, len(links.starts) - 1, links.present.shape[1]
    # By node, its place in the cone; by place, its node, its last layer and its first variable.
    places, members, tops, firsts = scratch[0], scratch[1], scratch[2], scratch[3]
    weight, variables, bonds = 0, 2, 0
    while weight < sites.shape[1] and sites[row, weight] >= 0:
        node = sites[row, weight]
        places[node], members[weight], tops[weight], firsts[weight] = weight, node, depth, variables
        weight, variables = weight + 1, variables + depth
    count = weight
    for layer in range(depth - 1, -1, -1):
        for k in range(count):
            for arc in range(links.starts[members[k]], links.starts[members[k] + 1]):
                other = links.neighbours[arc]
                if links.present[links.edge[arc], layer]:
                    if places[other] < 0:
                        places[other], members[count], tops[count] = count, other, layer
                        firsts[count], count, variables = (
                            variables,
                            count + 1,
                            variables + layer + 1,
                        )
                    bonds += places[other] > k
    widths, nodes = np.full(variables, 2), np.full(variables, -1)
    leaves, used = np.empty((variables - 1 + weight + bonds, 7), np.intp), 0
    widths[0] = 0
    for k in range(count):
        node, first = members[k], firsts[k]
        for layer in range(min(tops[k] + 1, depth)):
            nodes[first + layer], widths[first + layer] = k, 1 + (layer < tops[k])
            address, before = 16 * (node * (depth + 1) + layer), first + layer - 1 if layer else 0
            used = _put(leaves, used, address, first + layer, before)
            for arc in range(links.starts[node], links.starts[node + 1] * (layer < tops[k])):
                edge, other = links.edge[arc], places[links.neighbours[arc]]
                if links.present[edge, layer] and other > k:
                    address = 16 * (n * (depth + 1) + edge * depth + layer)
                    used = _put(leaves, used, address, first + layer, firsts[other] + layer)
        if k < weight:
            address = 16 * (node * (depth + 1) + depth) + (4 * letters[row, k] if k else 0)
            used = _put(leaves, used, address, 0 if k else 1, first + depth - 1)
    _put(leaves, used, 4 * row, np.intp(0), np.intp(1))
    for k in range(count):
        places[members[k]] = -1
    return Network(widths, nodes, leaves, np.intp(0))


@helper
def _put(leaves: np.ndarray, row: int, address: int, first: int, second: int) -> int:
    """Write a leaf that is a 4 × 4 table, and return the next row."""
    for column, value in enumerate((address, first, 4, second, 1, 0, 0)):
        leaves[row, column] = value
    return row + 1


@kernel
def _study(
    chosen: np.ndarray,
    links: Links,
    strings: tuple[np.ndarray, np.ndarray],
    options: tuple[bool, float, bool],
    plans: np.ndarray,
    times: np.ndarray,
) -> int:
    """Fill in the chosen strings' plans and times, and return how many leaves they have."""
    leaves = 0
    (gradients, patience, giving_up), scratch = options, np.full((4, len(links.starts)), -1)
    for row in chosen:
        network = _cone(links, strings, row, scratch)
        leaves += len(network.leaves)
        tape, _, slices, attempt = best_plan(network, np.bool_(True), patience, 1.0)
        if not slices:
            times[row] = np.inf
            if giving_up:
                break
            continue
        work = schedule(tape)
        seconds, size = work.seconds, work.size
        if gradients:
            work = schedule(differentiate(tape, np.intp(0), np.intp(0), np.intp(1 << 62)))
            seconds, size = seconds + work.seconds, work.size
        plans[row, 0], plans[row, 1], plans[row, 2] = attempt, slices, size
        times[row] = slices * seconds + (2 + gradients) * PLANNING * len(network.leaves)
    return leaves


@kernel
def _contract(
    items: np.ndarray,
    links: Links,
    strings: tuple[np.ndarray, np.ndarray],
    seeds: int,
    arena: np.ndarray,
    source: np.ndarray,
    sink: np.ndarray,
) -> np.ndarray:
    """Add up values or, if cotangents start at address `seeds`, gradients. Return the arena."""
    scratch = np.full((4, len(links.starts)), -1)
    for item in range(len(items)):
        network = _cone(links, strings, items[item, 0], scratch)
        network.leaves[-1, 0] += seeds
        tape, widths, _ = plan(network, items[item, 1], np.bool_(True))
        if seeds:
            tape = differentiate(tape, np.intp(0), np.intp(0), seeds)
        work, fixed = schedule(tape), np.full(len(widths), 0)
        if work.size > len(arena):
            arena = np.empty(work.size)
        for index in range(items[item, 2], items[item, 3]):
            rest = index
            for variable in range(len(widths)):
                bits = network.widths[variable] - widths[variable]
                fixed[variable], rest = rest & (1 << bits) - 1, rest >> bits
            run(tape, work, (widths, fixed), arena, source, sink)
    return arena
