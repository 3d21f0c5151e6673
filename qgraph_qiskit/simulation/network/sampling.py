"""True Z-basis shots, gate by gate, from amplitudes alone.

The method is that of Bravyi, Gosset and Liu (2022). Take a shot of the circuit so far. A coupling
layer changes no probability, and a one-qubit gate changes only its own qubit's bit, which is drawn
again given all the others. Amplitudes have no bra, so a node has 2^L histories and not 4^L.

A *sweep* draws every bit again for one layer of turns. It walks around the tree of a contraction,
carrying the product of all that lies outside, and so costs four contractions and not n.
"""

import math
from typing import Any

import numpy as np

from qgraph_qiskit._util.threads import checkpoint, spread, threads
from qgraph_qiskit.simulation.network import whole
from qgraph_qiskit.simulation.network.circuit import Links
from qgraph_qiskit.simulation.network.contraction import best_plan, plan
from qgraph_qiskit.simulation.network.gates import Gates, kernel
from qgraph_qiskit.simulation.network.ordering import Network
from qgraph_qiskit.simulation.network.product import SCRATCH, plane
from qgraph_qiskit.simulation.network.tape import (
    Schedule,
    Tape,
    aligned,
    exchange,
    run_steps,
    schedule,
)
from qgraph_qiskit.simulation.network.whole import BATCH, leaves

# Rough seconds to draw one bit, and to plan one step of a sweep.
_DRAW, _WALK = 1.5e-8, 3e-6
# Shots are handed out in blocks of about so many seconds, and of at most so many bits.
_BLOCK_SECONDS, _BLOCK_BITS = 0.02, 2**20


class Sampler:
    """A plan for shots, which holds for any gates.

    Args:
        links: The coupled qubits.
        shots: How many to draw.
        limit: No plan is made if even a tree would take more seconds.

    Attributes:
        seconds: The rough time on one core; infinite if the graph is too tangled for any plan.
        size: The bytes needed.
        held: About how many of them it keeps between runs.
    """

    def __init__(self, links: Links, shots: int, limit: float) -> None:
        self.links, self.shots, n, depth = links, shots, links.num_nodes, links.depth
        self.seconds = whole.LEAST_SECONDS + n * depth**2 * 3 * _WALK
        self.seconds += shots * n * (_DRAW * depth + 1e-8 * 2**depth)
        self.size, patience = shots * n, whole.patience(limit)
        self.held = 1000 + 100 * (n + len(links.edges))
        if self.seconds >= limit:
            return
        self.seconds = math.inf
        if whole.is_tangled(links):
            return
        tape, _, found, attempt = best_plan(self._network(depth, 0), False, patience, 4.0 * shots)
        if not found:
            return
        bits = whole.batch_bits(int(tape.bits.max()), shots)
        self.bits = bits if 32 * schedule(tape).size << bits <= whole.BATCH_BYTES else 0
        self._sweeps = []
        for layers in range(1, depth + 1):
            network = self._network(layers, self.bits)
            # A shallower network may have fewer edges, and so an order of its own.
            tape, widths, found = plan(network, attempt, False)
            if not found:
                return
            tape = _walk(tape, n)
            self._sweeps.append((tape, schedule(tape), (widths, np.zeros_like(widths))))
        self._each = sum(work.seconds for _, work, _ in self._sweeps) + (
            _DRAW * n * depth * 2**self.bits
        )
        steps = sum(len(tape.steps) for tape, *_ in self._sweeps)
        self.seconds = self._each * -(-shots >> self.bits) + _WALK * steps + whole.LEAST_SECONDS
        self._arena = max(work.size for _, work, _ in self._sweeps)
        each = 8 * self._arena + 32 * max(_BLOCK_BITS, n << self.bits)
        self.held += 200 * steps
        self.size = threads() * each + self.held + shots * n

    def _network(self, layers: int, bits: int) -> Network:
        """Return an amplitude just after so many coupling layers. The last leaves pick it."""
        n, batch = self.links.num_nodes, 1 << bits
        variables = whole.variables_of(n, layers)
        start = 4 * (n * (self.links.depth + 1) + self.links.present.size)
        parts = [
            *whole.gate_leaves(self.links, variables, 2),
            leaves(start + batch * (1 + 2 * np.arange(n)), (variables[:, -1], batch), (BATCH, 1)),
            leaves(start, (BATCH, 1)),
        ]
        return whole.network_of([1] * layers, bits, n, parts)

    def sample(self, gates: Gates, rng: np.random.Generator) -> np.ndarray:
        """Return 0/1 of shape (shots, n). They do not depend on the number of threads."""
        n, batch = self.links.num_nodes, 1 << self.bits
        factors = np.exp(-1j * gates.couplings[..., None] * (1, -1, -1, 1))
        table = np.concatenate([gates.turns.ravel(), factors.ravel(), np.ones(batch * (1 + 2 * n))])
        batches = -(-self.shots >> self.bits)
        step = max(min(int(_BLOCK_SECONDS / self._each), _BLOCK_BITS // (n * batch)), 1)
        result = np.empty((batches, batch, n), np.uint8)
        starts = range(0, batches, step)
        blocks = zip(starts, rng.integers(2**63, size=len(starts)).tolist(), strict=True)
        first = np.abs(gates.turns[:, 0, :, :1])

        def share(_: int) -> None:
            arena, own = np.empty(self._arena), table.copy()
            for start, seed in blocks:
                checkpoint()
                random, out = np.random.default_rng(seed).random, result[start : start + step]
                shape = len(out), n, batch
                ones = random(shape) * (first**2).sum(axis=1) < first[:, 1] ** 2
                picks = np.where(ones, -1, 1) / np.where(ones, first[:, 1], first[:, 0])
                for layer, sweep in enumerate(self._sweeps, 1):
                    _sweep(*sweep, arena, own, gates.turns[:, layer].copy(), random(shape), picks)
                out[:] = picks.swapaxes(1, 2) < 0

        spread(share, range(min(threads(), len(starts))))
        return result.reshape(-1, n)[: self.shots]


def _walk(tape: Tape, num_nodes: int) -> Tape:
    """Return a contraction's sweep, in which a step with the mask -1 - v draws node v's bit."""
    count, old, bits = len(tape.inputs), tape.steps.tolist(), tape.bits.tolist()
    varies = [name >= count - num_nodes for name in range(count)]
    for _, a, b, *_ in old:
        varies.append(varies[a] or varies[b])
    steps, latest = list(old), list(range(len(bits)))

    def add(like: int, *rest: int) -> int:
        steps.append([len(bits), *rest])
        bits.append(bits[like])
        return len(bits) - 1

    # Nothing lies outside the root, so its product is ones, which the table has at the result.
    root, unit = len(bits) - 1, tape.outputs.copy()
    unit[0, 0] = len(bits)
    bits.append(bits[root])
    stack = [(root, root + 1, 0)]
    while stack:
        name, outside, visits = stack.pop()
        if name < count:
            latest[name] = add(name, outside, outside, -1, -1, count - num_nodes - name - 1)
            continue
        _, a, b, mc, ma, mb = old[name - count]
        if visits == 2:
            latest[name] = add(name, latest[a], latest[b], mc, ma, mb)
            continue
        stack.append((name, outside, visits + 1))
        own, other, own_mask, other_mask = (b, a, mb, ma) if visits else (a, b, ma, mb)
        if varies[own]:
            stack.append((own, add(own, outside, latest[other], own_mask, mc, other_mask), 0))
    return Tape(np.array(steps), np.array(bits), np.concatenate([tape.inputs, unit]), unit[:0])


@kernel
def _sweep(
    tape: Tape,
    work: Schedule,
    variables: tuple[np.ndarray, np.ndarray],
    arena: np.ndarray,
    table: np.ndarray,
    turns: np.ndarray,
    randoms: np.ndarray,
    picks: np.ndarray,
) -> None:
    """Draw each bit again, after its node's turn.

    `picks` has shape (batches, n, batch). Its sign is the bit's spin, and its sizes scale the
    amplitude to 1, which would otherwise underflow.
    """
    (_, n, batch), data, scratch = picks.shape, aligned(arena), np.empty(SCRATCH, np.intp)
    start, imaginary = len(table) - 2 * n * batch, plane(variables[0][BATCH] + 1)
    for row in range(len(picks)):
        for node in range(n):
            for k in range(batch):
                table[start + 2 * node * batch + k] = max(picks[row, node, k], 0.0)
                table[start + (2 * node + 1) * batch + k] = max(-picks[row, node, k], 0.0)
        exchange(tape, work, variables, data, table, np.bool_(True))
        step = run_steps(work, np.intp(0), data, scratch)
        while step < len(work.steps):
            leaf, outside = work.places[work.steps[step, 0]], work.places[work.steps[step, 1]]
            node = -1 - work.steps[step, 5]
            for k in range(batch):
                up = complex(data[outside + k], data[outside + imaginary + k])
                down = complex(data[outside + batch + k], data[outside + imaginary + batch + k])
                zero = _square(turns[node, 0, 0] * up + turns[node, 0, 1] * down)
                one = _square(turns[node, 1, 0] * up + turns[node, 1, 1] * down)
                bit = np.intp(randoms[row, node, k] * (zero + one) < one)
                scale = 1 / math.sqrt(one if bit else zero)
                picks[row, node, k] = scale * (1 - 2 * bit)
                for before in range(2):
                    entry, place = turns[node, bit, before], leaf + before * batch + k
                    data[place], data[place + imaginary] = scale * entry.real, scale * entry.imag
            step = run_steps(work, step + 1, data, scratch)


@kernel
def _square(z: Any) -> float:
    return z.real * z.real + z.imag * z.imag
