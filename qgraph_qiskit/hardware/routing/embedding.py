"""Move a routed circuit, shape unchanged, to the sites where it suffers least."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from qgraph_qiskit.hardware.device import Lattice

_BEAM = 600


def best_sites(
    uses: np.ndarray,
    measured: np.ndarray,
    lattice: Lattice,
    crowding: np.ndarray,
    present: np.ndarray | None,
    care: ArrayLike = 1.0,
) -> np.ndarray | None:
    """Return distinct sites for the wires, coupled wherever the wires are joined, or None.

    Args:
        uses: (W, W) symmetric; how many two-qubit gates join each two wires.
        measured: (n,) the wire on which each node is measured.
        lattice: The sites.
        crowding: (n, N) how often each node has been measured on each site in other placements.
            Each repeat costs about as much as all of a node's gates.
        present: (W,) sites that are known to fit, kept unless better ones are found.
        care: (n,) multiplies the price of each node's measurement.
    """
    own = np.zeros((len(uses), len(lattice.link)))
    own[measured] = np.outer(np.array(care), lattice.readout) + crowding * (
        10 + uses.sum() / len(measured)
    )
    first, second = np.nonzero(np.triu(uses))

    def total(sites: np.ndarray) -> float:
        gates = uses[first, second] @ lattice.link[sites[first], sites[second]]
        return gates + own[np.arange(len(sites)), sites].sum()

    options = (present, _beam_search(uses, own, lattice))
    return min((sites for sites in options if sites is not None), key=total, default=None)


def _beam_search(uses: np.ndarray, own: np.ndarray, lattice: Lattice) -> np.ndarray | None:
    """Place wire after wire, keeping the cheapest partial embeddings; `own` prices each site."""
    num_sites = len(lattice.link)
    sites = np.zeros((1, len(uses)), np.int64)
    taken, totals = np.zeros((1, num_sites), bool), np.zeros(1)
    placed = np.zeros(len(uses), bool)
    degree = np.count_nonzero(uses, axis=1)
    for wire in _order(uses):
        partners = np.flatnonzero(placed & (uses[wire] > 0))
        if len(partners):
            options = lattice.neighbours[sites[:, partners[0]]]
        else:
            options = np.broadcast_to(np.arange(num_sites), taken.shape)
        prices = totals[:, None] + own[wire, options]
        for partner in partners:
            prices += uses[wire, partner] * lattice.link[sites[:, [partner]], options]
        blocked = np.take_along_axis(taken, options, 1) | (lattice.degree[options] < degree[wire])
        rows, columns = np.nonzero(np.isfinite(prices) & ~blocked)
        if not len(rows):
            return None
        if len(rows) > _BEAM:
            best = np.argpartition(prices[rows, columns], _BEAM)[:_BEAM]
            rows, columns = rows[best], columns[best]
        sites, taken, totals = sites[rows], taken[rows], prices[rows, columns]
        sites[:, wire] = options[rows, columns]
        taken[np.arange(len(rows)), sites[:, wire]] = placed[wire] = True
    return sites[totals.argmin()]


def _order(uses: np.ndarray) -> list[int]:
    """Order the wires so that each is tied to earlier ones as tightly as possible."""
    joined = uses > 0
    # Closing a cycle prunes most; then come the wires whose sites matter most.
    urgency = uses.sum(axis=1) / (uses.sum() + 1.0)
    order = []
    for _ in uses:
        wire = int(urgency.argmax())
        order.append(wire)
        urgency += joined[wire]
        urgency[wire] = -np.inf
    return order
