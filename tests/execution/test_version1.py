import json
import shutil
from pathlib import Path

import networkx as nx
import pytest
from execution import calls_v1
from numpy.testing import assert_allclose

import qgraph_qiskit as qg

FIXTURE = Path(__file__).parent / "store_v1_calls"
RESULTS = json.loads((FIXTURE / "results.json").read_text())
CALL = qg.qaoa(1), calls_v1.GRAPHS, calls_v1.ANGLES


@pytest.fixture
def old():
    return Path(shutil.copytree(FIXTURE, "old"))


def jobs(store):
    return {path.name: path.read_bytes() for path in store.glob("jobs/*")}


@pytest.mark.parametrize("name", RESULTS)
def test_the_call_that_made_a_store_gets_its_results_and_pays_nothing(double, old, name):
    found = calls_v1.calls(double.backend("ibm_manila"), old)[name]()
    assert jobs(old) == jobs(FIXTURE)
    assert_allclose(found, RESULTS[name], atol=1e-12)


def test_every_run_opens_without_a_backend(old):
    for path in old.glob("runs/*.json"):
        run, stored = qg.open_run(old, path.stem), json.loads(path.read_text())
        assert (run.status().state, run.status().shots) == (
            "done",
            stored["settings"]["shots"] * len(stored["keys"]),
        )
        if stored["origin"]["estimates"]:
            with pytest.raises(TypeError, match="repeat the call"):
                run.result()
        else:
            assert len(run.result()) == len(stored["keys"])


def test_orbits_that_no_estimator_could_take_do_not_mind_an_older_store(old):
    preview = qg.plan(qg.qaoa(1), nx.path_graph(60), backend="FakeBoston", store=old, orbits="X^30")
    assert preview.shots == 4096


def test_the_preview_counts_what_an_estimator_job_holds(old):
    preview = qg.plan(*CALL, 64, "ibm_manila", store=old, orbits=calls_v1.ORBITS)
    assert (preview.num_jobs, preview.stored_shots) == (0, 64)


@pytest.mark.parametrize(
    ("backend", "placements"), [("ibm_manila", 1), ("FakeManila", 2)], ids=["one", "placements"]
)
def test_more_shots_add_to_the_stored_ones(old, backend, placements):
    options = {"backend": backend, "store": old, "placements": placements}
    assert qg.plan(*CALL, 100, **options).shots == 2 * 36
    before, after = (qg.sample(*CALL, shots, **options)[0] for shots in (64, 100))
    assert after.num_shots == 100
    assert (after.bits[: 64 // placements] == before.bits[: 64 // placements]).all()
    assert qg.plan(*CALL, 100, **options).num_jobs == 0


def test_an_unfinished_run_is_finished_from_its_store(old):
    (path,) = (p for p in old.glob("runs/*.json") if '"rehearsal of' in p.read_text())
    key = json.loads(path.read_text())["keys"][0]
    (record,) = (p for p in old.glob("jobs/*.json") if key in p.read_text())
    record.with_suffix(".npz").unlink()
    run = qg.open_run(old, path.stem)
    assert run.status().state == "incomplete"
    assert [shots.num_shots for shots in run.result()] == [64, 64]
    assert qg.plan(*CALL, 64, qg.rehearsal("FakeManila"), store=old).num_jobs == 0
