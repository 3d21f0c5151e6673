import json
import math
import shutil
from pathlib import Path

import joblib
import networkx as nx
import numpy as np
import oracles
import pytest

import qgraph_qiskit as qg
from qgraph_qiskit.distinguishing import search
from qgraph_qiskit.encoding import ISING
from qgraph_qiskit.graphs.families import miyazaki_pair, rook, shrikhande

FIXTURE = Path(__file__).parents[1] / "fixtures" / "invariants_v1"


def relabelled(graph, seed=0):
    graph = qg.Graph(graph)
    return graph.permuted(np.random.default_rng(seed).permutation(graph.num_nodes))


def rings(*sizes):
    return nx.disjoint_union_all(map(nx.cycle_graph, sizes))


def test_the_atlas_of_six_nodes_is_partitioned_by_isomorphism():
    atlas = [graph for graph in nx.graph_atlas_g() if len(graph) == 6]
    result = qg.distinguish(atlas + [relabelled(graph, k) for k, graph in enumerate(atlas)])
    assert result.classes == [[k, k + len(atlas)] for k in range(len(atlas))]
    assert not result.separated and result.depth is None
    assert "may still differ" in str(result)


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
@pytest.mark.parametrize(
    ("enc", "observables", "n"),
    [
        (qg.qaoa(1), ["M1", "M2", "M3"], 15),
        (qg.extended_qaoa(6), ["M1", "M2", "Z[i] Z[j] -> i,j"], 11),
        (
            qg.Encoding([{"x[i,j] X[i] Y[j]": 1, "x[i,j] Z[i]": 1}, "charge[i] X[i]"]),
            ["X Y", "M1"],
            6,
        ),
        (qg.extended_qaoa(1), ["Z^4", "x[i,j] Z[i] Z^3", "Z[i] Z -> i"], 30),
    ],
)
def test_relabelling_stays_far_below_the_threshold(enc, observables, n, scale):
    graph = oracles.random_graph(n, n)
    graph = qg.Graph(scale * graph.adjacency, features=dict(graph.features))
    copies = [relabelled(graph, k) for k in range(4)]
    result = qg.distinguish(copies, enc, observables, skip_copies=False)
    assert result.classes == [[0, 1, 2, 3]]
    assert all(stage.spread < stage.threshold / 4 < 1e-10 for stage in result.stages)


def test_the_threshold_grows_with_the_phases():
    graph = oracles.random_graph(10, 0)
    result = qg.distinguish([relabelled(graph, k) for k in range(4)], params=[1e7, 0.3])
    assert result.classes == [[0, 1, 2, 3]]
    assert result.stages[0].spread > 1e-11


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_the_unit_of_the_weights_does_not_matter(scale):
    assert qg.distinguish([scale * g.adjacency for g in (rook(), shrikhande())]).margin > 1e-5


def test_least_depth_and_its_witness():
    pair = miyazaki_pair()
    assert qg.distinguish(pair).depth == 1
    assert qg.distinguish(pair, observables=ISING, max_depth=2).classes == [[0, 1]]
    result = qg.distinguish(pair, qg.qaoa(2), [ISING], max_depth=5)
    witness = result.witness(1, 0)
    assert result.depth == witness.depth == 3
    values = qg.Model(qg.qaoa(3), [witness.observable])(pair[::-1], witness.params)[:, 0]
    assert witness.values == pytest.approx(tuple(values), abs=1e-14)
    assert result.margin == witness.margin > 1000 * witness.threshold


def test_a_blind_setting_is_followed_by_another():
    result = qg.distinguish([rook(), shrikhande()], params=[[0, 0.3], [0.2, 0.3], [0.1, 0.1]])
    assert [stage.new_classes for stage in result.stages] == [0, 1]


def test_only_unresolved_graphs_are_evaluated_again():
    graphs = [rings(8), nx.path_graph(8), rings(4, 4), nx.star_graph(7)]
    result = qg.distinguish(graphs, observables=ISING, max_depth=3)
    assert [stage.members.tolist() for stage in result.stages] == [[0, 1, 2, 3], *[[0, 2]] * 3]
    assert (result.witness(0, 1).depth, result.witness(0, 2).depth) == (1, 2)


@pytest.mark.parametrize("text", ["Z[i] Z -> i", "Z[i] Z[j] -> i,j"])
def test_equivariant_outputs_are_compared_sorted(text):
    graphs = [rings(3, 9), relabelled(rings(3, 9)), rings(12)]
    result = qg.distinguish(graphs, observables=text)
    assert result.classes == [[0, 1], [2]]
    assert result.witness(0, 2).observable == qg.Orbit(text)


def test_mixed_sizes_and_trivial_families():
    graphs = [rings(7), nx.empty_graph(1), rings(8), rings(7), nx.complete_graph(500), [[0]]]
    result = qg.distinguish(graphs, observables=ISING)
    assert result.classes == [[0, 3], [1, 5], [2], [4]]
    assert str(result.witness(0, 2)) == "Graphs 0 and 2 have 7 and 8 nodes."
    assert result.witness(0, 3) is None and result.margin is None
    assert qg.distinguish([]).classes == []
    assert qg.distinguish([rings(5)]).classes == [[0]]
    assert qg.distinguish([rings(5), rings(6)]).depth == 0
    with pytest.raises(IndexError, match="0 to 5"):
        result.witness(0, 6)


def test_graphs_too_large_for_a_state_vector_say_what_was_left_out():
    first, second = (nx.random_regular_graph(5, 120, seed=seed) for seed in (0, 1))
    result = qg.distinguish([first, second, relabelled(first)], seconds=0.01, skip_copies=False)
    assert result.classes == [[0, 2], [1]]
    assert {skipped.graphs for skipped in result.skipped} == {(0, 2)}
    assert "not tried at depth 1 on graphs 0, 2: M1, M2 at all weights" in str(result)
    pair = [first, relabelled(first)]
    assert not qg.distinguish(pair, max_weight=2, seconds=0, skip_copies=False).skipped


def test_the_parity_sees_what_low_weights_cannot():
    pair = [rings(42), rings(21, 21)]
    assert not qg.distinguish(pair, max_weight=4).separated
    assert qg.distinguish(pair).witness(0, 1).observable == qg.Orbit("Z^42")


def test_what_cannot_run_is_refused_before_any_work(monkeypatch):
    monkeypatch.setattr(search, "invariant_rows", lambda *_: pytest.fail("computed"))
    dense = nx.gnp_random_graph(80, 0.5, seed=0)
    for options in ({"encoding": qg.qaoa(2)}, {"max_weight": 40}):
        with pytest.raises(MemoryError, match="Graph 2 is too large"):
            qg.distinguish([rings(6), rings(3, 3), dense, dense], **options)


def test_a_depth_that_cannot_run_keeps_what_the_others_found():
    dense = nx.gnp_random_graph(60, 0.5, seed=0)
    graphs = [dense, relabelled(dense), nx.complement(dense)]
    result = qg.distinguish(graphs, observables=ISING, max_depth=2, skip_copies=False)
    assert result.classes == [[0, 1], [2]]
    assert [(skipped.depth, skipped.graphs) for skipped in result.skipped] == [(2, (0, 1))]


def test_a_stopped_run_resumes(tmp_path, monkeypatch):
    graphs, done = [oracles.random_graph(6, seed) for seed in range(10)], []
    expected, compute = qg.distinguish(graphs), search.invariant_rows

    def stopping(*arguments):
        if len(done) == 6 and not resumed:
            raise KeyboardInterrupt
        done.extend(arguments[-1])
        return compute(*arguments)

    monkeypatch.setattr(search, "invariant_rows", stopping)
    monkeypatch.setattr(search, "_CHUNK_GRAPHS", 3)
    resumed = False
    with pytest.raises(KeyboardInterrupt):
        qg.distinguish(graphs, store=tmp_path)
    resumed = True
    result = qg.distinguish(graphs, store=tmp_path)
    assert done == graphs
    assert (result.classes, result.margin) == (expected.classes, expected.margin)
    assert qg.distinguish(graphs, store=tmp_path, seed=1).margin != result.margin


def stored_run(store):
    return qg.distinguish([rings(6), rings(3, 3)], None, [ISING], params=[0.2, 0.3], store=store)


def test_the_first_stored_format_opens(tmp_path, monkeypatch):
    expected = stored_run(None).margin
    monkeypatch.setattr(search, "invariant_rows", lambda *_: pytest.fail("computed"))
    assert stored_run(shutil.copytree(FIXTURE, tmp_path / "s")).margin == pytest.approx(expected)


def test_newer_and_damaged_files_are_refused(tmp_path):
    stored_run(tmp_path)
    (path,) = tmp_path.glob("*/*.npz")
    with np.load(path) as file:
        arrays = dict(file)
    header = json.loads(arrays["header"].tobytes()) | {"version": 2}
    np.savez(path, **arrays | {"header": json.dumps(header)})
    with pytest.raises(ValueError, match="Upgrade"):
        stored_run(tmp_path)
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(ValueError, match="damaged"):
        stored_run(tmp_path)


def test_workers_give_the_same_result(monkeypatch):
    graphs = [oracles.random_graph(5, seed % 7) for seed in range(9)]
    expected = qg.distinguish(graphs)
    monkeypatch.setattr(search, "_CHUNK_GRAPHS", 2)
    with joblib.parallel_config(backend="threading", n_jobs=2):
        result = qg.distinguish(iter(graphs))
    assert (result.classes, result.margin) == (expected.classes, expected.margin)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"settings": 0}, "settings"),
        ({"max_weight": -1}, "max_weight"),
        ({"seconds": math.nan}, "seconds"),
        ({"observables": []}, "observables"),
        ({"observables": ["Z^4"], "max_weight": 2}, "above max_weight"),
        ({"encoding": qg.qaoa(3), "max_depth": 2}, "own depth, 3"),
        ({"params": [0.1, 0.2], "max_depth": 2}, "one depth"),
        ({"params": [0.1]}, "2 angles"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        qg.distinguish([rings(6), rings(3, 3)], **options)


@pytest.mark.parametrize(
    ("graph", "observables"),
    [
        (nx.gnp_random_graph(28, 0.5, seed=1), ["x[i,j] Z[i] Z^5", "Z[i] Z^5 -> i"]),
        (nx.path_graph(40), ["X Z^3"]),
    ],
)
def test_long_sums_of_nearly_equal_terms_do_not_drift(graph, observables):
    graphs, enc = [relabelled(graph, k) for k in range(2)], qg.Encoding([ISING, "Y"])
    result = qg.distinguish(graphs, enc, observables, params=[0.001, 0.5])
    assert result.classes == [[0, 1]]
    assert result.stages[0].spread < result.stages[0].threshold / 20


@pytest.mark.parametrize(
    "layer",
    [
        "x[i,j] Z[i]",
        {"x[i,j] Z[i]": 1, "x[i,j] Z[j]": -1},
        qg.Pulse({"x[i,j] Z[i]": lambda t: t}, duration=1),
    ],
)
def test_weights_that_cancel_do_not_separate_copies(layer):
    flows = np.random.default_rng(0).random((6, 6))
    flows[:2, 2:4] = [[1e6, -1e6], [-1e6, 1e6]]
    copies = [relabelled(flows, k) for k in range(6)]
    assert len(qg.distinguish(copies, qg.Encoding([layer, "X"])).classes) == 1


@pytest.mark.parametrize("scale", [1e-15, 1e-4, 1e6, 1e15])
def test_graphs_of_another_scale_do_not_hide_a_difference(scale):
    others = [scale * nx.to_numpy_array(g) for g in (rings(16), rings(16), nx.star_graph(15))]
    assert qg.distinguish([rook(), shrikhande(), *others]).classes == [[0], [1], [2, 3], [4]]


def test_each_class_has_its_own_threshold():
    heavy = 1e15 * np.eye(6)[::-1]
    graphs = [heavy, heavy, rings(6), rings(3, 3)]
    enc = qg.qaoa(1)
    state = search._Search(list(map(qg.Graph, graphs)), search.Observables.parse(None, 2), 1, None)
    state.labels[:] = 0, 0, 1, 1
    state.try_depth(1, enc, enc.default_params[None], np.arange(4))
    assert state.result().witness(2, 3).threshold < 1e-12 < 1 < state.stages[0].threshold


@pytest.mark.parametrize("scale", [1e-15, 1e15])
def test_the_units_of_features_and_of_named_coefficients_do_not_matter(scale):
    charges = scale * np.arange(6)
    pair = [qg.Graph(nx.path_graph(6), features={"q": q}) for q in (charges, np.roll(charges, 2))]
    assert qg.distinguish(pair, qg.Encoding([ISING, "q[i] Z[i]", "X"])).margin > 1e-3
    pair = [scale * nx.to_numpy_array(graph) for graph in (rings(6), rings(3, 3))]
    assert qg.distinguish(pair, qg.Encoding([{ISING: "a"}, "X"])).margin > 1e-3


def test_tiny_weights_do_not_blow_up_the_other_terms_of_their_layer():
    pair = [1e-9 * nx.to_numpy_array(graph) for graph in (rings(6), nx.star_graph(5))]
    assert qg.distinguish(pair, qg.Encoding([{ISING: 1, "X": 1}])).separated


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_weights_that_overflow_are_refused():
    with pytest.raises(ValueError, match=r"graph 1.*at most 1e\+100"):
        qg.distinguish([rings(6), 5e307 * nx.to_numpy_array(rings(3, 3))])


def test_the_first_graph_does_not_decide_what_the_others_get():
    dense = nx.gnp_random_graph(30, 0.8, seed=0)
    assert qg.distinguish([dense, rings(15, 15), rings(30)], seconds=0.1).separated


@pytest.mark.parametrize(
    "graph", [rings(28), nx.star_graph(40), nx.barbell_graph(12, 3), oracles.random_graph(25, 0)]
)
def test_copies_are_evaluated_once(graph):
    result = qg.distinguish([relabelled(graph, k) for k in range(3)], max_depth=2)
    assert (result.classes, len(result.stages), result.skipped) == ([[0, 1, 2]], 1, ())


@pytest.mark.parametrize("where", ["encoding", "pulse", "observable"])
def test_copies_must_agree_in_the_features_that_the_model_reads(where):
    pair = [qg.Graph(rings(21), features={"q": np.isin(range(21), [0, k]) * 1.0}) for k in (1, 2)]
    field = {"encoding": [qg.Evolution("q[i] Z[i]")], "pulse": [qg.Pulse({"q[i] Z[i]": 1}, 0.3)]}
    enc = qg.Encoding([ISING, *field.get(where, []), "X"])
    observables = ["q[i] Z[i] Z^3", "q[i] Z[i] Z[j] -> j"] if where == "observable" else None
    blind = np.zeros(enc.num_params)
    result = qg.distinguish(pair, enc, observables, params=[blind, enc.default_params])
    assert result.separated and not result.stages[0].new_classes
