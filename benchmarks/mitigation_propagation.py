"""Gate-noise mitigation at 100 nodes and general angles, by noisy Pauli propagation.

`python -m benchmarks.mitigation_propagation` carries each edge's ZZ back through the compiled
circuit of a `TrueDevice`, with its noise twirled. In the folded circuit, a Pauli path meets the
gates and the waits of every pass, but is taken to follow one route through them all. Shot noise
is added as if edges were independent, and readout is left out.
"""

from collections import defaultdict
from dataclasses import replace

import networkx as nx
import numpy as np
import pandas as pd
from numba import njit
from qiskit import QuantumCircuit

import qgraph_qiskit as qg
from benchmarks.mitigation import GOOD_ANGLES, SHOTS, TRUTHS, report
from benchmarks.true_device import TrueDevice, read_qubits, transfer
from qgraph_qiskit.execution.mitigation.folding import folded, read_pulses, with_waits
from qgraph_qiskit.execution.mitigation.gates import noise_factor
from qgraph_qiskit.hardware import circuit_cost, fake_device
from qgraph_qiskit.measurement.decay import Decay, Levels

SMALLEST_PATH = 1e-3
TRIALS = 12


def damping(
    device: TrueDevice, plain: QuantumCircuit, sent: QuantumCircuit, local: int
) -> np.ndarray:
    """Return the logarithm of each Pauli's damping after and before each of the plain gates.

    `sent` is `plain` folded as a whole or, if `local` is its factor, at each two-qubit gate.
    """
    gates = [(s, qubits) for s, qubits in device.timeline(plain) if not isinstance(s, int)]
    table = np.zeros((len(gates), 2, 4, 4))
    pulses = defaultdict(list)
    for position, (step, qubits) in enumerate(gates):
        for side, qubit in enumerate(qubits if step.name != "rz" else ()):
            pulses[qubit] += [(position, side)] * (local if len(qubits) == 2 else 1)
    seen: dict[int, int] = defaultdict(int)

    def place(qubit: int) -> tuple[int, int, int]:
        """Return the plain gate behind a qubit's latest pulse, and whether it runs backwards."""
        passes, k = divmod(seen[qubit] - 1, len(pulses[qubit]))
        return *pulses[qubit][-1 - k if passes % 2 else k], passes % 2

    for step, qubits in device.timeline(sent):
        if isinstance(step, int):
            # A qubit that is in |0>, at the start of a forward pass, comes to no harm.
            if pulses[qubits[0]] and seen[qubits[0]] % (2 * len(pulses[qubits[0]])):
                position, side, back = place(qubits[0])
                logs = np.log(device.wait_noise(qubits[0], step).diagonal().clip(1e-9))
                table[position, back] += logs if side else logs[:, None]
        elif step.name != "rz":
            for qubit in qubits:
                seen[qubit] += 1
            position, _, back = place(qubits[0])
            table[position, back] += np.log(device.gate_noise(qubits).diagonal()).reshape(4, -1)
    return table.reshape(-1, 2, 16)


def ideal_gates(device: TrueDevice, circuit: QuantumCircuit) -> tuple[np.ndarray, np.ndarray]:
    """Return each gate's two qubits, the second perhaps a spare one, and its transfer matrix."""
    gates = [(s, qubits) for s, qubits in device.timeline(circuit) if not isinstance(s, int)]
    matrices = [transfer(step.operation.to_matrix()) for step, _ in gates]
    wires = [(*qubits, circuit.num_qubits)[:2] for _, qubits in gates]
    return np.array(wires), np.array(
        [m if len(m) == 16 else np.kron(m, np.eye(4)) for m in matrices]
    )


@njit(cache=True)
def propagate(
    start: np.ndarray, wires: np.ndarray, gates: np.ndarray, logs: np.ndarray
) -> np.ndarray:
    """Return a Pauli string's value under each noise, the last axis of `logs`."""
    first = np.full(len(start), -1)
    for position in range(len(wires) - 1, -1, -1):
        first[wires[position]] = position
    total = np.zeros(logs.shape[-1])
    stack = [(len(wires), 1.0, start.copy(), total.copy())]
    while stack:
        position, size, string, lost = stack.pop()
        while position and size:
            position -= 1
            p, q = wires[position]
            here = 4 * string[p] + string[q]
            if here == 0:
                continue
            # The first branch goes on in place, and a second one waits on the stack.
            kept, factor = 0, 0.0
            for image in range(1, 16):
                share = gates[position, here, image]
                dead = (first[p] == position and 0 < image // 4 < 3) or (
                    first[q] == position and 0 < image % 4 < 3
                )
                if dead or abs(size * share) < SMALLEST_PATH:
                    continue
                if kept:
                    other = string.copy()
                    other[p], other[q] = image // 4, image % 4
                    more = lost + logs[position, 0, here] + logs[position, 1, image]
                    stack.append((position, size * share, other, more))
                else:
                    kept, factor = image, share
            size *= factor
            string[p], string[q] = kept // 4, kept % 4
            for k in range(len(lost)):
                lost[k] += logs[position, 0, here, k] + logs[position, 1, kept, k]
        if size:
            total += size * np.exp(lost)
    return total


def rows(depth: int) -> list[dict]:
    """Return the errors of the mean over all edges, and over each node's, in every setting."""
    from qiskit_mitigation.zne.extrapolation import _process_extrapolated_expectation_values as zne

    graph, backend = nx.random_regular_graph(3, 100, seed=17), fake_device("FakeBoston")
    graph, rng = nx.convert_node_labels_to_integers(graph), np.random.default_rng(depth)
    circuit = qg.compile_circuit(qg.qaoa(depth), graph, backend, GOOD_ANGLES[depth])
    factor = noise_factor(circuit_cost(circuit, backend.target).gate_loss, len(graph))
    pulses = with_waits(read_pulses(circuit), backend.target)
    sent = [(pulses.circuit(), 1), (folded(pulses, factor).circuit(), 1), (circuit, 1)]
    for local in (3, 5):
        sent.append((circuit.copy_empty_like(), local))
        for step in circuit.data:
            for _ in range(local if step.name == "cz" else 1):
                sent[-1][0].append(step)
    devices = [TrueDevice(backend.target, replace(t, seed=910 + depth)) for t in TRUTHS.values()]
    logs = [damping(device, circuit, *version) for device in devices for version in sent]
    logs = np.stack([0 * logs[0], *logs], axis=-1)
    gates, measured = ideal_gates(devices[0], circuit), np.array(read_qubits(circuit))
    strings = np.zeros((graph.size(), circuit.num_qubits + 1), np.int8)
    strings[np.arange(len(strings))[:, None], measured[np.array(graph.edges)]] = 3
    true, *noisy = np.array([propagate(string, *gates, logs) for string in strings]).T
    exact = qg.exact(qg.qaoa(depth), graph, GOOD_ANGLES[depth], max_weight=0)["x[i,j] Z[i] Z[j]"]
    print(f"Depth {depth}: factor {factor}; ZZ is {exact:.5f}, and {true.mean():.5f} by its paths")
    means = np.vstack([np.full(len(true), 1 / len(true)), nx.incidence_matrix(graph).toarray() / 3])

    def drawn(values: np.ndarray, shots: int) -> tuple[np.ndarray, np.ndarray]:
        return values + rng.normal(size=values.shape) * np.sqrt(v := (1 - values**2) / shots), v

    sizes = np.minimum((means**2).sum(axis=1) * [len(graph), *[1] * len(graph)], 1) ** 0.5
    found = []
    for name, (base, ours, plain, *theirs) in zip(
        TRUTHS, np.reshape(noisy, (len(TRUTHS), 5, -1)), strict=True
    ):
        for shots, trial in ((shots, trial) for shots in SHOTS for trial in range(TRIALS)):
            values, variances = np.stack([drawn(base, shots), drawn(ours, shots // 2)], axis=1)
            factors, summed = np.array([1.0, factor]), values @ means.T
            mixing = 1 - (means**2).sum(axis=1)
            levels = Levels(factors, summed, variances @ means.T**2, sizes, mixing)
            edges = Levels(factors, values, variances, *np.zeros((2, len(true))))
            decay = Decay(levels.of([0]), np.array([2]), None, edges)
            fit = decay.extrapolate(levels, np.full(len(means), 2))
            # With its calibration, ours takes about 1.8 executions for each shot.
            released, each = drawn(plain, int(0.6 * shots))[0], int(0.45 * shots)
            if trial < 3:
                points = np.array([drawn(level, each) for level in (plain, *theirs)]).T
                runtime = [
                    zne(y, v**0.5, "Z", (1, 3, 5), ("exponential", "linear"))[0] for y, v in points
                ]
            errors = {"ours": fit.value, "0.1.0": means @ released, "Runtime": means @ runtime}
            for value, part in (("all edges", slice(1)), ("by node", slice(1, None))):
                row = {"value": value, "case": depth, "noise": name, "shots": shots}
                row["bars"] = fit.variance[part] ** 0.5
                found.append(row | {k: (v - means @ true)[part] for k, v in errors.items()})
    return found


if __name__ == "__main__":
    for value, table in pd.DataFrame(rows(1) + rows(2)).groupby("value"):
        print(f"\nZZ, {value}")
        report(table.drop(columns="value"))
