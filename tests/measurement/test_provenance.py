"""Shots and values know what made them, and which bit is which node."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import qgraph_qiskit as qg
from qgraph_qiskit.measurement import Calibration

PATH = nx.path_graph(4)
ANGLES = [0.2, 0.4]
OTHER = qg.Encoding(["x[i,j] Z[i] Z[j]", "Y"])
BITS = np.random.default_rng(0).integers(2, size=(1000, 4))


def drawn(encoding=None, seed=1, shots=500):
    return qg.sample(encoding or qg.qaoa(1), [PATH], ANGLES, shots, "native", seed)[0]


def test_shots_of_two_encodings_are_not_joined(tmp_path):
    drawn(OTHER, seed=2).save(tmp_path / "other")
    unknown = qg.Shots(BITS)
    for parts in ([drawn(), qg.Shots.load(tmp_path / "other")], [unknown, drawn(OTHER), drawn()]):
        with pytest.raises(ValueError, match="different encodings"):
            qg.Shots.concatenate(parts)
    joined = qg.Shots.concatenate([unknown, drawn(), drawn(seed=2)])
    assert (len(joined), joined.encoding) == (2000, qg.qaoa(1).digest)


def test_the_same_shots_are_not_joined_twice(tmp_path):
    shots, counts = drawn(), {"0110": 7, "0000": 2}
    shots.save(tmp_path / "a")
    qg.Shots.concatenate([drawn(seed=2), shots[100:110]]).save(tmp_path / "mixed")
    for parts in [
        [shots, shots],
        [qg.Shots.load(tmp_path / "a"), drawn(seed=3), shots],
        [shots, drawn()],
        [shots[:300], shots[299:]],
        [qg.Shots.load(tmp_path / "mixed"), shots[50:][55:56]],
        [qg.Shots(BITS[:600]), qg.Shots(BITS[400:])],
        [shots, qg.Shots(shots.bits[200:])],
        [qg.Shots(counts), qg.Shots(counts)],
    ]:
        with pytest.raises(ValueError, match="the same shots"):
            qg.Shots.concatenate(parts)
    assert_array_equal(qg.Shots.concatenate([shots[:300], shots[300:]]).bits, shots.bits)
    assert len(qg.Shots.concatenate([qg.Shots(BITS[:600]), qg.Shots(BITS[600:])])) == 1000
    assert len(qg.Shots.concatenate(qg.Shots(counts, draw=day) for day in "ab")) == 18


def test_a_slice_keeps_its_calibrations_blocks_and_share_of_amplified_shots(tmp_path):
    first, second = (Calibration([rate] * 4, [0.1] * 4) for rate in (0.01, 0.02))
    louder = qg.Shots(1 - BITS[:500], calibration=second, blocks=[250, 250])
    shots = qg.Shots(
        BITS, calibration=[(first, 300), (second, 700)], blocks=[500, 500], amplified={3: louder}
    )
    shots[200:600].save(tmp_path / "part")
    part = qg.Shots.load(tmp_path / "part")
    assert (part.calibrations, part.blocks) == (((first, 100), (second, 300)), (300, 100))
    assert_array_equal(part.amplified[3].bits, 1 - BITS[100:300])
    assert (part.amplified[3].blocks, part.amplified[3].calibration) == ((150, 50), second)
    whole = qg.Shots.concatenate([shots[:200], part, shots[600:]])
    assert_array_equal(whole.amplified[3].bits, louder.bits)
    with pytest.raises(ValueError, match="same noise factors"):
        qg.Shots.concatenate([part, qg.Shots(BITS[:9], calibration=first)])
    with pytest.raises(ValueError, match="no fair sample"):
        qg.Shots({"01": 5, "10": 5})[:5]


def test_counts_beside_nodes_numbered_out_of_order_need_their_order(tmp_path):
    graph, counts = nx.Graph([(0, 2), (2, 1)]), {"100": 100}
    qg.Shots(counts).save(tmp_path / "counts")
    for attempt in [
        lambda: qg.Shots(counts, graph=graph),
        lambda: qg.Shots.from_counts({4: 100}, 3, graph=graph),
        lambda: qg.estimate(counts, nx.relabel_nodes(graph, lambda node: str(node + 1))),
        lambda: qg.estimate(qg.Shots.load(tmp_path / "counts"), graph),
        lambda: qg.Shots(pd.DataFrame([[0, 0, 1]]), graph=graph),
    ]:
        with pytest.raises(ValueError, match="bit_order='label'"):
            attempt()
    calibration = Calibration([0, 0, 0], [0, 0, 0.25])
    for order, flipped in [("label", 2), ("position", 1)]:
        shots = qg.Shots(counts, graph=graph, bit_order=order, calibration=calibration)
        spins = qg.estimate(shots, graph).node_frame("Z[i] -> i").iloc[:, 0]
        assert spins.to_dict() == pytest.approx({0: 1, 1: 1, 2: 1, flipped: -5 / 3})


def test_labelled_columns_are_matched_by_label():
    frame = pd.DataFrame([[1, 0, 0]], columns=[*"cab"])
    assert_allclose(qg.estimate(frame, nx.path_graph("abc"))["Z[i] -> i"], [1, 1, -1])
    with pytest.raises(ValueError, match="not the nodes"):
        qg.Shots(frame, graph=nx.path_graph("abd"))


def test_a_reference_must_come_from_the_same_model():
    measured = qg.estimate(drawn())
    richer = qg.Graph(PATH, features={"charge": [1, 0, 0, 2]})
    measured.check_reference(qg.exact(qg.qaoa(1), richer, ANGLES, max_weight=2))
    qg.estimate(BITS, PATH).check_reference(qg.exact(OTHER, PATH))
    for reference, message in [
        (qg.exact(OTHER, PATH, ANGLES), "encodings"),
        (qg.exact(qg.qaoa(1), PATH), "angles"),
        (qg.exact(qg.qaoa(1), nx.star_graph(3), ANGLES), "graphs"),
        (qg.exact(qg.qaoa(1), nx.path_graph([3, 2, 1, 0]), ANGLES), "orders of the nodes"),
        (qg.exact(qg.qaoa(1), PATH, ANGLES, normalize=False), "normalize"),
    ]:
        with pytest.raises(ValueError, match=message):
            measured.check_reference(reference)


def test_values_from_a_users_shots_say_that_gate_noise_is_left_in():
    own = qg.estimate(BITS, PATH)
    assert own.gate_noise == "left in"
    for shown in (str(own), repr(own), own._repr_html_(), own.to_frame().attrs["source"]):
        assert "gate noise left in" in shown
    for clean in (qg.estimate(qg.Shots(BITS, ideal=True), PATH), qg.exact(OTHER, PATH)):
        assert clean.gate_noise == "none"
        assert "gate noise" not in str(clean)
