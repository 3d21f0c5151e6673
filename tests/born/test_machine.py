import json
from collections import Counter
from pathlib import Path

import pytest

from qgraph_qiskit import born


@pytest.fixture
def machine(irregular):
    return born.fit(irregular, seed=0, layers=4, smoothing=0.2)


def assert_frequencies(drawn, expected, tolerance):
    counts = Counter(drawn)
    assert set(counts) <= set(expected)
    assert {key: counts[key] / len(drawn) for key in expected} == pytest.approx(
        expected, abs=tolerance
    )


def test_samples_follow_the_distribution(machine):
    drawn = machine.sample(20_000, seed=0)
    assert drawn == machine.sample(20_000, seed=0)
    assert_frequencies(drawn, machine.distribution(), 0.012)


@pytest.mark.parametrize("backend", ["aer", "native"])
def test_shots_follow_the_distribution_and_mark_unused_indices(machine, backend):
    unused = machine.unused_probability()
    assert unused > 0.05
    expected = {pair: p * (1 - unused) for pair, p in machine.distribution().items()}
    drawn = machine.run(20_000, backend=backend, seed=0)
    assert_frequencies(drawn, expected | {None: unused}, 0.012)


def test_a_fake_device_keeps_the_bit_order():
    machine = born.fit({("a", "x"): 0, ("a", "y"): 0, ("b", "z"): 1}, seed=0, layers=1)
    drawn = machine.run(300, backend="FakeManilaV2", seed=0)
    assert drawn.count(("b", "z")) > 200


def test_a_saved_machine_keeps_its_labels(tmp_path):
    pairs = {(1, "1"): 2, (("t", 0), 1): 1, ("NULL", "é"): 3, ("alone", 1): 0}
    machine = born.fit(pairs, seed=0, smoothing=0.1)
    machine.save(tmp_path / "machine.json")
    loaded = born.BornMachine.load(tmp_path / "machine.json")
    assert loaded.distribution() == machine.distribution()
    assert loaded.history == machine.history
    assert loaded.kl(smoothed=True) == machine.kl(smoothed=True)


def test_version_one_still_opens():
    machine = born.BornMachine.load(Path(__file__).with_name("machine_v1.json"))
    assert machine.distribution()["red", "apple"] == pytest.approx(0.5, abs=1e-4)
    assert machine.target.suffixes == ("apple", "banana")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda document: json.dumps(document | {"version": 2}), "Upgrade"),
        (lambda document: json.dumps(document | {"params": [0.0]}), "params"),
        (lambda document: json.dumps(document | {"target": {}}), "lacks"),
        (lambda document: json.dumps(document)[:50], "machine.json"),
    ],
)
def test_bad_files_are_refused(machine, tmp_path, change, message):
    path = tmp_path / "machine.json"
    machine.save(path)
    path.write_text(change(json.loads(path.read_text())))
    with pytest.raises(ValueError, match=message):
        born.BornMachine.load(path)
