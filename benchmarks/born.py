"""One training step of a Born machine, against PennyLane-Lightning and `SamplerQNN`.

A gradient step is the Hellinger loss and its exact gradient; an SPSA step is two evaluations of KL.
Every side runs the same circuit, and exact steps must agree before they are timed.
On "aer" both sides use the same simulator.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pennylane as qml
from pennylane.tape import QuantumScript
from qiskit_aer.primitives import SamplerV2
from qiskit_machine_learning.neural_networks import SamplerQNN
from qiskit_machine_learning.primitives import QMLSampler
from scipy.sparse import csr_matrix, diags_array

from benchmarks.harness import Row, best_time
from qgraph_qiskit.born import Ansatz, JointDistribution, fit
from qgraph_qiskit.born.losses import Objective

LAYERS = 10
SHOTS = 4096
Steps = dict[str, Callable[[], Any]]


def _ours(ansatz: Ansatz, objective: Objective, points: np.ndarray) -> Steps:
    return {
        "gradient": lambda: ansatz.value_and_gradient(points[0], objective.hellinger)[1],
        "SPSA": lambda: [objective.kl(ansatz.amplitudes(params))[0] for params in points],
    }


def _gates(ansatz: Ansatz, params: np.ndarray) -> list[Any]:
    last = ansatz.num_qubits - 1  # PennyLane's wire 0 is the highest bit.
    gates = []
    for layer, angles in enumerate(ansatz.angles(params)):
        if layer:
            gates += [qml.CNOT([last - control, last - target]) for control, target in ansatz.ring]
        gates += [qml.RY(angle, last - qubit) for qubit, angle in enumerate(angles)]
    return gates


def _lightning(ansatz: Ansatz, objective: Objective, points: np.ndarray) -> Steps:
    """Lightning at its fastest: tapes go straight to the device, and gradients are adjoint."""
    width = ansatz.num_qubits
    device = qml.device("lightning.qubit", wires=width)
    adjoint = qml.devices.ExecutionConfig(gradient_method="adjoint")

    def tape(params: np.ndarray) -> Any:
        return QuantumScript(_gates(ansatz, params), [qml.state()])

    def gradient() -> np.ndarray:
        # Its adjoint method differentiates only expectation values. The loss has the gradient of
        # the diagonal observable that holds its derivative by each probability.
        script = tape(points[0])
        state = device.execute(script).real
        diagonal = diags_array(objective.hellinger(state)[1] / (2 * state), format="csr")
        observable = qml.SparseHamiltonian(csr_matrix(diagonal), range(width))
        script = QuantumScript(
            script.operations, [qml.expval(observable)], trainable_params=range(ansatz.num_params)
        )
        return np.array(device.compute_derivatives(script, adjoint))

    def spsa() -> list[float]:
        return [objective.kl(state.real)[0] for state in device.execute([tape(p) for p in points])]

    return {"gradient": gradient, "SPSA": spsa}


def _sampler_qnn(ansatz: Ansatz, objective: Objective, points: np.ndarray) -> Steps:
    circuit = ansatz.circuit()
    network = SamplerQNN(circuit=circuit, weight_params=circuit.parameters, sampler=QMLSampler())

    def gradient() -> np.ndarray:
        roots = np.sqrt(network.forward(None, points[0])[0])
        return objective.hellinger(roots)[1] / (2 * roots) @ network.backward(None, points[0])[1][0]

    def spsa() -> list[float]:
        return [objective.kl(np.sqrt(network.forward(None, p)[0]))[0] for p in points]

    return {"gradient": gradient, "SPSA": spsa}


def _shot_rows(width: int) -> Iterator[Row]:
    """Time SPSA steps on shots. Ours is all of `fit`; the peers only draw their shots."""
    ansatz, steps = Ansatz(width, LAYERS), 5
    rng = np.random.default_rng(width)
    target = JointDistribution(rng.random((2 ** (width // 2),) * 2))
    points = rng.uniform(-np.pi, np.pi, (2, ansatz.num_params))
    circuit = ansatz.circuit()
    device = qml.device("lightning.qubit", wires=width)
    network = SamplerQNN(
        circuit=circuit, weight_params=circuit.parameters, sampler=SamplerV2(default_shots=SHOTS)
    )

    def lightning() -> None:
        device.execute([QuantumScript(_gates(ansatz, p), [qml.sample()], SHOTS) for p in points])

    def sampler_qnn() -> None:
        for params in points:
            network.forward(None, params)

    for backend, peer, step in (
        ("native", "PennyLane-Lightning", lightning),
        ("aer", "SamplerQNN on Aer", sampler_qnn),
    ):
        train = partial(fit, target, 0, layers=LAYERS, steps=steps, backend=backend, shots=SHOTS)
        case = f'Born machine, SPSA step on {SHOTS} shots, "{backend}", {width} qubits'
        yield Row(case, best_time(train) / steps, peer, best_time(step), target=2)


def rows(quick: bool) -> Iterator[Row]:
    """Yield each kind of step at each width, against each peer that is in reach."""
    for width in (6,) if quick else (6, 12, 18):
        rng = np.random.default_rng(width)
        ansatz = Ansatz(width, LAYERS)
        target = rng.dirichlet(np.ones(2**width))
        problem = (
            ansatz,
            Objective(np.sqrt(target), smoothing=0, floor=1e-6),
            rng.uniform(-np.pi, np.pi, (2, ansatz.num_params)),
        )
        peers = {"PennyLane-Lightning": _lightning(*problem)}
        if width == 6:  # Its parameter-shift gradient takes minutes on wider circuits.
            peers["SamplerQNN"] = _sampler_qnn(*problem)
        for kind, step in _ours(*problem).items():
            ours = best_time(step)
            for peer, steps in peers.items():
                np.testing.assert_allclose(steps[kind](), step(), atol=1e-7)
                case = f"Born machine, {kind} step, {width} qubits, {LAYERS} layers"
                yield Row(case, ours, peer, best_time(steps[kind], warm=False), target=2)
        if width < 18:
            yield from _shot_rows(width)
