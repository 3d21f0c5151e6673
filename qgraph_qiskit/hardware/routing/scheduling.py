"""Choose when each edge is served, given the swaps, for few gates and little depth."""

from __future__ import annotations

import numpy as np

from qgraph_qiskit._util.jit import njit
from qgraph_qiskit.hardware.device import Lattice
from qgraph_qiskit.hardware.routing.annealing import advance, allowance, pick
from qgraph_qiskit.hardware.routing.network import CNOT, PHASE, SWAP, ZZ, ZZ_SWAP, Network

IDLE = 0.06
"""The price of one layer of depth for each node, in two-qubit gates: idle qubits decay."""

# Later layers repeat the second and third, so they need not be played.
_MOST_LAYERS = 3
# What is known of the first state: that blanks are in |0>, or also that nodes are in |+>.
_BLANKS, _FRESH = 1, 2


def price(network: Network, lattice: Lattice, *, layers: int, fresh: bool) -> float:
    """Return the price of the gates, the waiting and the readout of several layers.

    Args:
        network: Run forwards and backwards in turn.
        lattice: The prices.
        layers: How many times it runs.
        fresh: Whether the first layer acts on the uniform superposition.
    """
    work = np.empty((3, len(lattice.link)), np.int64)
    played = min(layers, _MOST_LAYERS)
    known = _FRESH if fresh else network.blanks * _BLANKS
    ends = np.stack([network.start, network.end])
    gates = _play(network.gates, ends, lattice.link, lattice.meet, played, known, work)
    return gates * layers / max(1, played) + lattice.readout[ends[layers % 2]].sum()


def schedule(
    path: np.ndarray,
    pairs: np.ndarray,
    lattice: Lattice,
    *,
    num_nodes: int,
    layers: int,
    fresh: bool,
    blanks: bool,
    moves: int,
    rng: np.random.Generator,
) -> Network:
    """Turn the paths of `SwapSearch` into gates, ordered for the given use."""
    path = path.astype(np.int64)
    edge_of = np.full((len(path), len(path)), -1)
    edge_of[*pairs.T] = edge_of[*pairs.T[::-1]] = np.arange(len(pairs))
    holder = np.argsort(path, axis=0)
    rows, keys, loose = [], [], np.ones(len(pairs), bool)
    for t, a in np.argwhere((path[:num_nodes, 1:] != path[:num_nodes, :-1]).T).tolist():
        b = holder[path[a, t + 1], t]
        if a < b:
            edge = edge_of[a, b]
            merged = edge >= 0 and loose[edge]
            rows.append((ZZ_SWAP if merged else SWAP, *path[[a, b], t], edge if merged else -1))
            keys.append(t + 1.0)
            loose[edge] &= not merged
    meetings = path[pairs]
    for edge in np.flatnonzero(loose):
        t = lattice.meet[*meetings[edge]].argmin()
        rows.append((ZZ, *meetings[edge, :, t], edge))
        keys.append(t + rng.uniform(0.1, 0.9))
    order = np.argsort(keys, kind="stable")
    gates, ends = np.array(rows, np.int64)[order], path[:num_nodes, [0, -1]].T.copy()
    if loose.any():
        _reorder(
            gates,
            np.array(keys)[order],
            meetings,
            ends,
            (lattice.link, lattice.meet),
            min(layers, _MOST_LAYERS),
            _FRESH if fresh else blanks * _BLANKS,
            np.geomspace(0.5, 0.05, moves),
            rng.integers(1, 2**64, dtype=np.uint64),
        )
    return Network(gates, ends[0], ends[1], blanks)


@njit(cache=True, nogil=True, error_model="numpy")
def _play(
    gates: np.ndarray,
    ends: np.ndarray,
    link: np.ndarray,
    meet: np.ndarray,
    layers: int,
    known: int,
    work: np.ndarray,
) -> float:
    """Price the gates that `lowering` would emit, and the depth that they would reach."""
    clock, unused, latest = work[0], work[1], work[2]
    clock[:], unused[:], latest[:] = 0, known >= _BLANKS, -1
    total = 0.0
    for layer in range(layers):
        if layer or known != _FRESH:
            for site in ends[layer % 2]:
                unused[site] = 0
        for step in range(len(gates)):
            k = len(gates) - 1 - step if layer % 2 else step
            kind, p, q = gates[k, 0], gates[k, 1], gates[k, 2]
            spare = unused[p] + unused[q]
            if kind == PHASE:
                unused[p] = 0
                continue
            if kind == CNOT:
                count = 1 - unused[q]
                unused[p] &= unused[q]
            elif kind == SWAP:
                count = 0 if spare == 2 else 3 - spare
                unused[p], unused[q] = unused[q], unused[p]
            else:
                count = 3 - spare if kind == ZZ_SWAP else 1 if spare else 2
                unused[p] = unused[q] = 0
            cost = count * link[p, q]
            if kind == ZZ and meet[p, q] < cost:
                cost, count = meet[p, q], 1
            elif kind == ZZ and latest[p] == k and latest[q] == k:
                # The last gate of a layer and the first of the next fuse around the mixer.
                cost, count = 0.0, 0
            if count:
                total += cost
                clock[p] = clock[q] = max(clock[p], clock[q]) + count
                latest[p] = latest[q] = k
    # The mean gives the search a slope where the depth itself is flat.
    longest = summed = 0
    for site in ends[layers % 2]:
        longest, summed = max(longest, clock[site]), summed + clock[site]
    return total + IDLE * (0.75 * longest * ends.shape[1] + 0.25 * summed)


@njit(inline="always")
def _resort(gates: np.ndarray, keys: np.ndarray, k: int) -> int:
    """Slide row k to where its key belongs, and return that place."""
    while True:
        if k > 0 and keys[k - 1] > keys[k]:
            j = k - 1
        elif k + 1 < len(keys) and keys[k + 1] < keys[k]:
            j = k + 1
        else:
            return k
        keys[j], keys[k] = keys[k], keys[j]
        for column in range(4):
            gates[j, column], gates[k, column] = gates[k, column], gates[j, column]
        k = j


@njit(cache=True, nogil=True, error_model="numpy")
def _reorder(
    gates: np.ndarray,
    keys: np.ndarray,
    meetings: np.ndarray,
    ends: np.ndarray,
    prices: tuple[np.ndarray, np.ndarray],
    layers: int,
    known: int,
    temperatures: np.ndarray,
    state: np.uint64,
) -> None:
    """Anneal the ZZ gates' times in place. A key's whole part is its time in the path."""
    link, meet = prices
    work = np.empty((3, len(link)), np.int64)
    current = _play(gates, ends, link, meet, layers, known, work)
    for temperature in temperatures:
        while True:
            state = advance(state)
            k, t = pick(state, 0, len(gates)), pick(state, 1, meetings.shape[2])
            edge = gates[k, 3]
            if gates[k, 0] == ZZ and meet[meetings[edge, 0, t], meetings[edge, 1, t]] < np.inf:
                break
        before = keys[k], gates[k, 1], gates[k, 2]
        keys[k] = t + (pick(state, 2, 65536) + 0.5) / 65536
        gates[k, 1], gates[k, 2] = meetings[edge, 0, t], meetings[edge, 1, t]
        k = _resort(gates, keys, k)
        trial = _play(gates, ends, link, meet, layers, known, work)
        if trial - current < allowance(state, temperature):
            current = trial
        else:
            keys[k], gates[k, 1], gates[k, 2] = before
            _resort(gates, keys, k)
