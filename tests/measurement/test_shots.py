"""Making, joining and storing shots."""

import json
import subprocess
import sys
import tracemalloc
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from qiskit import QuantumCircuit
from qiskit.primitives import BitArray, StatevectorSampler

import qgraph_qiskit as qg
from qgraph_qiskit.measurement import Calibration

FIXTURE = Path(__file__).parent / "data" / "shots_v1.npz"
CALIBRATION = Calibration([0.1, 0.1], [0.1, 0.1])


def test_node_i_is_qubit_i_in_every_form():
    circuit = QuantumCircuit(11)
    circuit.x([0, 3, 9])
    circuit.measure_all()
    array = StatevectorSampler().run([circuit], shots=3).result()[0].data.meas
    expected = np.tile(np.isin(range(11), [0, 3, 9]), (3, 1))
    for shots in [
        qg.Shots(array),
        qg.Shots(array.reshape(1)),
        qg.Shots(array.get_counts()),
        qg.Shots({"01000 001001": 3.0, "00000 000000": 0}),
        qg.Shots.from_counts(array.get_int_counts(), num_nodes=11),
        qg.Shots.from_counts({"0x209": 3}, graph=nx.path_graph(11)),
        qg.Shots(np.asfortranarray(expected.astype(float))),
        qg.Shots(expected.tolist()),
    ]:
        assert_array_equal(shots.bits, expected)
        assert shots.to_bit_array() == array
        assert qg.estimate(shots, nx.path_graph(11))["Z"] == pytest.approx(5 / 11)


def test_padding_bits_of_a_bit_array_are_ignored():
    shots = qg.Shots(BitArray(np.array([[0b11111001]], dtype=np.uint8), 3))
    assert qg.estimate(shots, nx.path_graph(3))["Z"] == pytest.approx(1 / 3)


def test_shots_do_not_change_with_the_users_array():
    array = BitArray(np.ones((1, 1), dtype=np.uint8), 2)
    shots = qg.Shots(array)
    array.array[:] = 0
    shots.bits[:] = 0
    assert_array_equal(shots.bits, [[1, 0]])


@pytest.mark.parametrize(
    ("bits", "details", "message"),
    [
        ([[1, -1]], {}, "must be 0 or 1, got -1"),
        ([[0, np.nan]], {}, "got nan"),
        ([0, 1], {}, r"shape \(shots, nodes\)"),
        (np.zeros((0, 3)), {}, "neither zero"),
        (["01", "10"], {}, "a BitArray"),
        ({"01": 0.25, "10": 0.75}, {}, "not probabilities"),
        ({"01": -1}, {}, "whole numbers"),
        ({"01": 10**12}, {}, "limit"),
        ({"01": 1, "1": 1}, {}, r"widths \[1, 2\]"),
        ({"0a": 1}, {}, "bit string"),
        ({3: 1}, {}, "num_nodes"),
        ({9: 1}, {"graph": nx.path_graph(2)}, "fit 2 bits"),
        ({}, {}, "at least one"),
        (BitArray(np.zeros((2, 5, 1), dtype=np.uint8), 3), {}, "2 experiments"),
        ([[0, 1]], {"graph": qg.Graph(np.eye(3), name="tri")}, "'tri'.*2 bits"),
        ([[0, 1]], {"blocks": [1, 1]}, "add up to the 1 shots"),
        ([[0]], {"calibration": CALIBRATION}, "cover the 1 measured"),
        ([[0]], {"metadata": {"when": object()}}, "plain JSON"),
    ],
)
def test_bad_shots_are_refused_with_the_cause(bits, details, message):
    with pytest.raises((TypeError, ValueError), match=message):
        qg.Shots(bits, **details)


def test_shots_refuse_a_graph_that_they_were_not_taken_on():
    graph = nx.Graph([("a", "b"), ("b", "c"), ("c", "a")])
    shots = qg.Shots([[0, 1, 1]], graph=graph)
    reordered = nx.Graph([("b", "a"), ("b", "c"), ("c", "a")])
    for other in (nx.path_graph("abc"), reordered, 2 * nx.to_numpy_array(graph)):
        with pytest.raises(ValueError, match="differs"):
            qg.estimate(shots, other)
    assert qg.estimate(shots, nx.to_numpy_array(graph)).graph.nodes == ("a", "b", "c")
    richer = qg.Graph(graph, features={"charge": [1, 0, 3]})
    assert qg.estimate(shots, richer)["charge[i] Z[i]"] == pytest.approx(-0.5)
    with pytest.raises(ValueError, match="do not carry their graph"):
        qg.estimate(qg.Shots([[0, 1, 1]]))
    with pytest.raises(TypeError, match=r"shots\[0\]"):
        qg.estimate([shots])


@pytest.mark.parametrize(
    ("details", "message"),
    [
        ({"params": [0.2]}, "different angles"),
        ({"graph": nx.empty_graph(2)}, "differs"),
        ({"calibration": CALIBRATION}, "every part or none"),
    ],
)
def test_only_shots_of_one_experiment_are_joined(details, message):
    first = qg.Shots([[0, 1]], graph=nx.path_graph(2), params=[0.1])
    with pytest.raises(ValueError, match=message):
        qg.Shots.concatenate([first, qg.Shots([[1, 1]], **details)])


def test_joining_keeps_order_blocks_and_the_mark_of_a_rehearsal():
    first = qg.Shots([[0, 1], [1, 0]], blocks=[1, 1], metadata={"approximate": False})
    joined = qg.Shots.concatenate([first, qg.Shots([[1, 1]] * 3, metadata={"approximate": True})])
    assert_array_equal(joined.bits, [[0, 1], [1, 0], [1, 1], [1, 1], [1, 1]])
    assert joined.blocks == (1, 1, 3)
    assert qg.estimate(joined, nx.path_graph(2)).approximate


def test_the_first_stored_format_opens_and_saves_again(tmp_path):
    qg.Shots.load(FIXTURE).save(tmp_path / "again")
    for shots in map(qg.Shots.load, [FIXTURE, tmp_path / "again"]):
        assert_array_equal(shots.bits, [[1, 0, 0], [1, 1, 0], [0, 0, 1], [1, 0, 0]])
        assert (shots.graph.nodes, shots.graph.name) == (("é", (1, 2), 7), "fixture")
        assert (shots.params.tolist(), shots.blocks) == ([0.25, -0.5], (2, 2))
        assert shots.metadata == {"backend": "fake_boston"}
        assert shots.calibrations == (
            (Calibration([0.01, 0.02, 0.03], [0.04, 0.05, 0.06], (1000, 2000)), 3),
            (Calibration([0.1, 0, 0], [0, 0, 0.1]), 1),
        )
        raw = qg.estimate(shots, mitigate=False, normalize=False)
        assert_allclose([raw["x[i,j] Z[i]"], raw["element=O[i] Z[i]"]], [-0.75, 0.5])


def test_damaged_foreign_and_newer_files_are_refused(tmp_path):
    path, data = tmp_path / "shots.npz", FIXTURE.read_bytes()
    for content in [b"", b"text", data[: len(data) // 2], data.replace(b"fixture", b"mixture")]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=r"shots\.npz is damaged"):
            qg.Shots.load(path)
    np.savez(path, other=[1])
    with pytest.raises(ValueError, match="not a shots file"):
        qg.Shots.load(path)
    header = json.dumps({"format": "qgraph_qiskit.shots", "version": 3}).encode()
    np.savez(path, header=np.frombuffer(header, dtype=np.uint8))
    with pytest.raises(ValueError, match=r"version 3\. Upgrade"):
        qg.Shots.load(path)


def test_memory_does_not_grow_with_the_shots():
    packed = np.random.default_rng(0).integers(256, size=(1_000_000, 13), dtype=np.uint8)
    shots, graph = qg.Shots(BitArray(packed, 100)), qg.Graph(nx.random_regular_graph(3, 100, 0))
    qg.estimate(shots.bits[:9], graph)
    tracemalloc.start()
    est = qg.estimate(shots, graph)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < packed.nbytes
    assert_allclose(est["Z[i] -> i"], 1 - 2 * shots.bits.sum(axis=0) / len(shots), atol=1e-12)


def test_storing_shots_needs_neither_numba_nor_pandas():
    code = "import sys, qgraph_qiskit as qg; qg.Shots([[1]]);"
    code += "print({'numba', 'pandas'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_shots_load_again_whatever_the_labels_and_attribute_names(tmp_path):
    class Atom:
        def __str__(self):
            return "C"

    graph = nx.path_graph([Atom(), Atom()])
    nx.set_node_attributes(graph, 1.5, "")
    qg.Shots({"01": 3}, graph=graph).save(tmp_path / "shots.npz")
    loaded = qg.Shots.load(tmp_path / "shots.npz")
    assert loaded.graph.nodes == ("C #0", "C #1")
    assert qg.estimate(loaded, graph)["x[i,j] Z[i] Z[j]"] == -1
