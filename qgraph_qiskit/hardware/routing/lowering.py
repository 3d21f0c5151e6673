"""Spell a network out in CNOTs, leaving out those that a known state makes idle."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from qiskit import QuantumCircuit

from qgraph_qiskit.hardware.device import Lattice
from qgraph_qiskit.hardware.routing.network import CNOT, PHASE, ZZ, Network


def lowered(
    network: Network, lattice: Lattice, *, fresh: bool, angles: Sequence[Any] = ()
) -> Network:
    """Return the network as CNOT and PHASE gates, and ZZ where the device's own is better.

    Args:
        network: Any network.
        lattice: Its sites.
        fresh: Whether the nodes are all in |+>. The result's `start` then only says which sites
            to prepare so, and it cannot run backwards.
        angles: Those of the edges. One that has None is not served.
    """
    speller = _Speller(network, len(lattice.link), fresh)
    for kind, p, q, edge in network.gates.tolist():
        if kind == CNOT:
            speller.cnot(p, q)
        elif edge < 0 or (angles and angles[edge] is None):
            if kind not in (ZZ, PHASE):
                speller.swap(p, q)
        elif kind == PHASE:
            speller.phase(p, edge)
        else:
            cnots = 1 if p in speller.unused or q in speller.unused else 2
            native = kind == ZZ and lattice.meet[p, q] < cnots * lattice.link[p, q]
            speller.interact(p, q, edge, swap=kind != ZZ, native=native)
    return speller.finished()


def write(
    circuit: QuantumCircuit, network: Network, qubits: Sequence[int], angles: Sequence[Any]
) -> None:
    """Append a lowered network, given the qubit of each site and the Rzz angle of each edge."""
    for kind, p, q, edge in network.gates.tolist():
        if kind == CNOT:
            circuit.cx(qubits[p], qubits[q])
        elif kind == PHASE:
            circuit.rz(angles[edge], qubits[p])
        else:
            circuit.rzz(angles[edge], qubits[p], qubits[q])


def phased(
    cnots: Sequence[Sequence[int]], start: np.ndarray, pairs: np.ndarray, *, blanks: bool
) -> tuple[np.ndarray, list[int]]:
    """Return CNOTs as gates with each edge's PHASE, and each site's last parity as a bit mask."""
    sites = range(1 + max(start.max(), np.max(cnots, initial=0)))
    held = [0 if blanks else 1 << len(start) + site for site in sites]
    for node, site in enumerate(start.tolist()):
        held[site] = 1 << node
    pending = {1 << a | 1 << b: edge for edge, (a, b) in enumerate(pairs.tolist())}
    rows = []
    for control, target in cnots:
        held[target] ^= held[control]
        rows.append((CNOT, control, target, -1))
        if held[target] in pending:
            rows.append((PHASE, target, target, pending.pop(held[target])))
    if pending:
        raise RuntimeError(f"The network misses {len(pending)} edges. Compile with another seed.")
    return np.array(rows, np.int64).reshape(-1, 4), held


def parities(network: Network, held: list[int]) -> list[int]:
    """Return what each site holds after a lowered network, given what it held, as bit masks."""
    held = list(held)
    for _, control, target, _ in network.gates[network.gates[:, 0] == CNOT].tolist():
        held[target] ^= held[control]
    return held


class _Speller:
    """Follows which sites are *unused*: a blank in |0>, or a node in |+> that no phase has touched.

    A CNOT onto |+> does nothing, so a node's first edge takes one CNOT. Moving onto an unused site
    takes two, not three, and two unused sites trade places by being prepared the other way round.
    """

    def __init__(self, network: Network, num_sites: int, fresh: bool) -> None:
        self.network, self.fresh = network, fresh
        self.nodes = set(network.start.tolist())
        blanks = set(range(num_sites)) - self.nodes if network.blanks else set()
        # Each unused site, with the site on which its state was prepared.
        self.unused = {site: site for site in (blanks | self.nodes if fresh else blanks)}
        self.plus: set[int] = set()
        self.rows: list[tuple[int, int, int, int]] = []
        self.moves: list[tuple[int, int]] = []
        # Consecutive CNOTs onto one target share the Hadamards that turn them into CZs.
        self.targets: set[int] = set()

    def finished(self) -> Network:
        for site in self.network.end.tolist():
            self._wake(site)
        for row, origin in self.moves:
            if origin in self.plus:
                self.rows[row], self.rows[row + 1] = self.rows[row + 1], self.rows[row]
        start = np.array(sorted(self.plus)) if self.fresh else self.network.start
        gates = np.array(self.rows, np.int64).reshape(-1, 4)
        return Network(gates, start, self.network.end, self.network.blanks)

    def cnot(self, control: int, target: int) -> None:
        """Copy a CNOT of a network that is spelled out already, so that no unused site moves."""
        idle_target = target in self.unused and target in self.nodes
        if idle_target or (control in self.unused and control not in self.nodes):
            return
        self.unused.pop(target, None)
        self._cnot(control, target)

    def phase(self, site: int, edge: int) -> None:
        self._wake(site)
        self.rows.append((PHASE, site, site, edge))

    def interact(self, p: int, q: int, edge: int, *, swap: bool, native: bool) -> None:
        if native:
            self._wake(p)
            self._wake(q)
            self.rows.append((ZZ, p, q, edge))
            return
        # With both unused the state is symmetric, and a swap changes nothing.
        swap = swap and not (p in self.unused and q in self.unused)
        if q not in self.unused and (p in self.unused or p in self.targets):
            p, q = q, p
        if q not in self.unused:
            self._cnot(p, q)
        self.phase(q, edge)
        if swap:
            self._cnot(q, p)
        self._cnot(p, q)

    def swap(self, p: int, q: int) -> None:
        if p in self.unused:
            p, q = q, p
        if p in self.unused:
            return
        self.rows += (CNOT, p, q, -1), (CNOT, q, p, -1)
        if q in self.unused:
            # These two move onto |0>. Onto |+> they come in the other order.
            self.unused[p] = self.unused.pop(q)
            self.moves.append((len(self.rows) - 2, self.unused[p]))
        else:
            self.rows.append((CNOT, p, q, -1))

    def _cnot(self, control: int, target: int) -> None:
        self._wake(control)
        self.rows.append((CNOT, control, target, -1))
        self.targets.discard(control)
        self.targets.add(target)

    def _wake(self, site: int) -> None:
        if site in self.unused:
            self.plus.add(self.unused.pop(site))
