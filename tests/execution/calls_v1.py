"""The calls that made `store_v1_calls` and its `results.json`, under version 1 of the store."""

import networkx as nx
import numpy as np
from qiskit import QuantumCircuit
from qiskit.primitives import StatevectorEstimator
from qiskit_ibm_runtime import Estimator

import qgraph_qiskit as qg
from qgraph_qiskit.execution import estimate_orbits, sample_circuits

GRAPHS = [nx.path_graph(3), nx.empty_graph(1)]
ANGLES = [0.2, 0.4]
ORBITS = ["x[i,j] Y[i] Z[j]", "x[i,j] X[j] -> i"]
STEPPED = qg.Encoding([qg.Evolution("x[i,j] X[i] Y[j]", steps=1), {"Z^2": 1, "X": 1}], "0")


def shots(backend, **options):
    results = qg.sample(qg.qaoa(1), GRAPHS, ANGLES, 64, backend, **options)
    return np.hstack([qg.estimate(own).m1 for own in results])


def orbits(backend, **options):
    found = estimate_orbits(
        qg.qaoa(1), GRAPHS, ANGLES, ORBITS, shots=64, backend=backend, **options
    )
    return np.hstack([np.ravel(pair) for own in found for pair in own.evaluate(ORBITS)])


def circuits(backend, **options):
    circuit = QuantumCircuit(2)
    circuit.h(0)
    circuit.measure_all()
    return sample_circuits([circuit], 8, backend, **options)[0].bits.ravel()


def gradient(encoding, observable, backend, **options):
    model = qg.Model(encoding, observable, backend=backend, shots=64, **options)
    return model.vjp([nx.path_graph(2), nx.empty_graph(1)], ANGLES, np.ones((2, 1))).ravel()


def calls(device, store):
    options = {"store": store}
    return {
        "device": lambda: shots(device, **options),
        "placements": lambda: shots("FakeManila", placements=2, **options),
        "rehearsal": lambda: shots(qg.rehearsal("FakeManila"), **options),
        "circuits": lambda: circuits(device, **options),
        "xy device": lambda: orbits(device, **options),
        "xy raw": lambda: orbits(device, mitigate_readout=False, **options),
        "xy native": lambda: orbits("native", **options),
        "xy aer": lambda: orbits("aer", seed=1, **options),
        "xy runtime": lambda: orbits(Estimator(device), seed=2, **options),
        "xy resilient": lambda: orbits(
            Estimator(device, {"resilience_level": 0}), seed=3, **options
        ),
        "xy estimator": lambda: orbits(StatevectorEstimator(seed=1), **options),
        "gradient": lambda: gradient(qg.qaoa(1), "Z^2", device, **options),
        "xy gradient": lambda: gradient(qg.qaoa(1), "X", "aer", **options),
        "tilted gradient": lambda: gradient(STEPPED, "Z", "native", **options),
    }
