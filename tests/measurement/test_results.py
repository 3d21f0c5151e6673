"""Results of Qiskit's samplers and backends, of any age, as shots."""

import json

import networkx as nx
import numpy as np
import pytest
from qiskit import ClassicalRegister, QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.primitives import SamplerPubResult, SamplerResult, StatevectorEstimator
from qiskit.primitives import StatevectorSampler as Sampler
from qiskit.providers.basic_provider import BasicSimulator
from qiskit.quantum_info import SparsePauliOp
from qiskit.result import QuasiDistribution
from qiskit_ibm_runtime import RuntimeEncoder

import qgraph_qiskit as qg
from qgraph_qiskit.measurement import read_result

GRAPH = nx.path_graph(4)


def circuit(angle=1.0):
    """Qubit 0 is 1, qubit 1 is random, and the highest qubits never show in a key."""
    result = QuantumCircuit(4)
    result.x(0), result.ry(angle, 1), result.measure_all()
    return result


def counts(shots):
    return shots.to_bit_array().get_counts()


def test_results_of_samplers_and_backends_and_their_json(tmp_path):
    new = Sampler(seed=1).run([circuit()], shots=200).result()
    old = BasicSimulator().run(circuit(), shots=200, seed_simulator=1).result()
    sampled = new[0].data.meas.get_counts()
    for result, expected in (new, sampled), (new[0], sampled), (old, old.get_counts()):
        text = json.dumps(result, cls=RuntimeEncoder)
        (path := tmp_path / "result.json").write_text(text)
        for form in result, text, json.loads(text), path, str(path):
            assert counts(qg.Shots(form)) == expected
        assert qg.estimate(result, GRAPH)["Z[i] -> i"][[0, 3]].tolist() == [-1, 1]


@pytest.mark.parametrize("keys", [(1, 3), ("0001", "0011"), ("0x1", "0x3")])
def test_quasi_distributions_give_back_their_counts(keys):
    shares, expected = dict(zip(keys, [1 / 3, 2 / 3], strict=True)), {"0001": 1000, "0011": 2000}
    notes = [{"shots": 3000}]
    for form in (
        QuasiDistribution(shares, shots=3000),
        SamplerResult([QuasiDistribution(shares)], notes),
        json.dumps({"quasi_dists": [shares], "metadata": notes}),
    ):
        assert counts(qg.Shots(form, graph=GRAPH)) == expected


def test_decimal_keys_are_not_taken_for_bits():
    text = json.dumps({"quasi_dists": [{10: 0.5, 11: 0.5}], "metadata": [{"shots": 2}]})
    assert counts(qg.Shots(text, graph=GRAPH)) == {"1010": 1, "1011": 1}


def test_each_circuit_and_set_of_angles_is_an_experiment():
    pubs = [(circuit(Parameter("t")), [[0], [np.pi]]), circuit(0)]
    result = Sampler().run(pubs, shots=5).result()
    assert [*map(counts, read_result(result, GRAPH))] == [{"0001": 5}, {"0011": 5}, {"0001": 5}]
    with pytest.raises(ValueError, match=r"3 experiments.*read_result"):
        qg.Shots(result)


def test_twirled_shots_keep_their_blocks():
    data = Sampler().run([circuit()], shots=64).result()[0].data
    assert qg.Shots(SamplerPubResult(data, {"num_randomizations": 4})).blocks == (16,) * 4


def test_results_without_counts_are_refused():
    two = circuit()
    two.add_register(ClassicalRegister(4, "c"))
    values = StatevectorEstimator().run([(QuantumCircuit(1), SparsePauliOp("Z"))]).result()
    for result, reason in [
        (QuasiDistribution({0: 0.5, 1: 0.5}), "how many shots"),
        (QuasiDistribution({0: 1.01, 1: -0.01}, shots=100), "cannot be recovered"),
        (QuasiDistribution({0: 0.4963, 1: 0.5037}, shots=100), "cannot be recovered"),
        (values, "no measured bits"),
        (Sampler().run([two]).result(), "registers meas, c"),
        ('{"results": ', "not the JSON"),
    ]:
        with pytest.raises(ValueError, match=reason):
            qg.Shots(result)
