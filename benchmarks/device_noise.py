"""FakeBoston's full noise: the error in M1-M3, and the time that the simulation takes.

`python -m benchmarks.device_noise` prints the errors; `python -m benchmarks device_noise` times.
"""

import statistics
from collections.abc import Iterator

import networkx as nx
import numpy as np
from qiskit import QuantumCircuit, generate_preset_pass_manager
from qiskit_ibm_runtime import Sampler

import qgraph_qiskit as qg
from benchmarks.harness import Row, best_time
from qgraph_qiskit.execution import sample_circuits
from qgraph_qiskit.hardware import fake_device

SHOTS = 100_000
PRESET_SEEDS = (1, 2, 3)
GRAPHS = {
    "tree, 10": nx.random_labeled_tree(10, seed=1),
    "3-regular, 8": nx.random_regular_graph(3, 8, seed=1),
    "3-regular, 10": nx.random_regular_graph(3, 10, seed=1),
    "G(8, 0.5)": nx.gnp_random_graph(8, 0.5, seed=1),
    "complete, 7": nx.complete_graph(7),
}


def preset(enc: qg.Encoding, graph: nx.Graph, seed: int) -> QuantumCircuit:
    """Return what Qiskit's level-3 preset makes of the encoding."""
    circuit = enc.circuit(graph, enc.default_params)
    circuit.measure_all()
    device = fake_device("FakeBoston")
    return generate_preset_pass_manager(3, backend=device, seed_transpiler=seed).run(circuit)


def rms_error(found: qg.Estimates, exact: qg.Estimates) -> float:
    """Return the root-mean-square error of all normalised M1-M3 values."""
    errors = [a - b for a, b in zip(found.families()[0], exact.families()[0], strict=True)]
    return float(np.sqrt(np.mean(np.concatenate([error.ravel() for error in errors]) ** 2)))


def errors(enc: qg.Encoding, graph: nx.Graph) -> list[float]:
    """Return the errors of the preset raw, of ours raw and corrected, and of ideal shots."""
    exact = qg.exact(enc, graph)
    circuits = [preset(enc, graph, seed) for seed in PRESET_SEEDS]
    theirs = sample_circuits(circuits, SHOTS, "FakeBoston", seed=1, mitigate_readout=False)
    (ours,) = qg.sample(enc, graph, shots=SHOTS, backend="FakeBoston", seed=1, mitigate_gates=False)
    (ideal,) = qg.sample(enc, graph, shots=SHOTS, backend="native", seed=1)
    return [
        statistics.median(rms_error(qg.estimate(shots, graph), exact) for shots in theirs),
        rms_error(qg.estimate(ours, mitigate=False), exact),
        rms_error(qg.estimate(ours), exact),
        rms_error(qg.estimate(ideal), exact),
    ]


def rows(quick: bool) -> Iterator[Row]:
    """Time a repeated call. Ours includes its calibration circuits, and has its routing cached."""
    enc, device = qg.qaoa(1), fake_device("FakeBoston")
    for name in ["3-regular, 8"] if quick else ["3-regular, 8", "tree, 10"]:
        graph = GRAPHS[name]

        def theirs(graph: nx.Graph = graph) -> object:
            return Sampler(device).run([preset(enc, graph, 1)], shots=4096).result()

        yield Row(
            f"4,096 noisy shots on FakeBoston, repeated call: {name} nodes",
            best_time(lambda graph=graph: qg.sample(enc, graph, backend=device)),
            "preset and Runtime's local mode",
            best_time(theirs, warm=False),
            target=2,
        )


def main() -> None:
    """Print the table of errors."""
    print("| Graph | Layers | Preset, raw | Ours, raw | Ours, corrected | Ratio | Ideal shots |")
    print("|---|---|---|---|---|---|---|")
    ratios = []
    for name, graph in GRAPHS.items():
        for layers in (1, 3):
            theirs, raw, ours, ideal = errors(qg.qaoa(layers), graph)
            ratios.append([raw / theirs, ours / theirs])
            cells = f"{theirs:.4f} | {raw:.4f} | {ours:.4f} | {ours / theirs:.2f} | {ideal:.4f}"
            print(f"| {name} | {layers} | {cells} |", flush=True)
    raw, corrected = np.exp(np.log(ratios).mean(axis=0))
    print(f"\nGeometric mean of ours over the preset's: {raw:.2f} raw, {corrected:.2f} corrected")


if __name__ == "__main__":
    main()
