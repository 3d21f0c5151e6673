import networkx as nx
import numpy as np
import pytest
from qiskit.primitives import StatevectorSampler
from qiskit.quantum_info import Statevector
from scipy.stats import entropy

from qgraph_qiskit import born
from qgraph_qiskit.testing.service import ServiceDouble


class CountingSampler(StatevectorSampler):
    def __init__(self):
        super().__init__(seed=np.random.default_rng(0))
        self.jobs = []

    def run(self, pubs, *, shots=None):
        pubs = list(pubs)
        self.jobs.append(len(pubs))
        return super().run(pubs, shots=shots)


@pytest.mark.parametrize("seed", range(10))
def test_the_default_fits_the_bigrams(bigrams, seed):
    learned = born.fit(bigrams, seed=seed).distribution()
    assert len(learned) == 49
    assert sum(learned.values()) == pytest.approx(1)
    target = [0.1 if pair in bigrams else 1e-6 for pair in learned]
    assert entropy(list(learned.values()), target) < 1e-3


def test_the_default_depth_grows_with_the_data():
    assert born.fit(nx.davis_southern_women_graph(), seed=0).kl() < 1e-3


@pytest.mark.parametrize("shape", [(1, 1), (1, 3), (2, 1), (3, 5), (4, 4)])
def test_small_shapes_fit(shape):
    weights = np.random.default_rng(2).random(shape)
    learned = born.fit(weights, seed=0).probabilities()
    np.testing.assert_allclose(learned, weights / weights.sum(), atol=1e-4)


def test_kl_counts_unused_indices_at_the_floor(irregular):
    machine = born.fit(irregular, seed=0, layers=1, smoothing=0.2, floor=1e-4)
    learned = Statevector(machine.ansatz.circuit(machine.params)).probabilities()
    target = np.pad(irregular.probabilities.toarray(), ((0, 3), (0, 1))).ravel()
    assert machine.kl() == pytest.approx(entropy(learned, np.where(target, target, 1e-4)))
    assert machine.kl(smoothed=True) == pytest.approx(entropy(learned, 0.8 * target + 0.2 / 32))
    assert machine.unused_probability() == pytest.approx(1 - learned.reshape(8, 4)[:5, :3].sum())


def test_the_kl_loss_lowers_kl_when_layers_are_few(bigrams):
    assert born.fit(bigrams, 0, layers=3, loss="kl").kl() < born.fit(bigrams, 0, layers=3).kl()


@pytest.mark.parametrize(("smoothing", "bound"), [(0, 1.131), (0.1, 0.211)])
def test_spsa_reaches_the_published_figures(bigrams, smoothing, bound):
    machine = born.fit(bigrams, seed=0, method="spsa", smoothing=smoothing)
    assert machine.kl(smoothed=True) < bound
    assert len(machine.history) == 1000


@pytest.mark.parametrize("backend", ["native", "aer"])
def test_training_on_shots_learns_and_repeats(backend):
    pairs = {("a", "x"): 6, ("a", "y"): 1, ("b", "x"): 1, ("b", "y"): 4}
    options = {"seed": 1, "layers": 1, "backend": backend, "shots": 1000}
    machine = born.fit(pairs, steps=40, **options)
    assert machine.kl() < born.fit(pairs, steps=0, **options).kl() / 4
    assert born.fit(pairs, steps=3, **options).history == machine.history[:3]


def test_a_step_is_one_job_and_a_stored_step_is_not_paid_for_again(irregular, tmp_path):
    sampler = CountingSampler()
    options = {"seed": 0, "layers": 1, "backend": sampler, "shots": 64, "store": tmp_path / "run"}
    first = born.fit(irregular, steps=2, **options)
    assert len(sampler.jobs) == 2
    assert born.fit(irregular, steps=3, **options).history[:2] == first.history
    assert len(sampler.jobs) == 3


def test_initial_params_set_the_depth(irregular):
    start = born.fit(irregular, seed=0, layers=2)
    again = born.fit(irregular, initial_params=start.params, steps=0)
    assert again.distribution() == start.distribution()


def test_a_wide_default_says_that_it_approximates():
    with pytest.warns(UserWarning, match="only approximate"):
        born.fit(np.eye(200), seed=0, steps=1)


@pytest.mark.parametrize(
    "options",
    [
        {"method": "adam"},
        {"loss": "l2"},
        {"layers": -1},
        {"steps": 2.5},
        {"smoothing": 1},
        {"floor": 0},
        {"shots": 0},
        {"shots": 100, "method": "gradient"},
        {"store": "run", "shots": 10},
        {"layer": 3},
        {"mitigate_readout": True, "shots": 10},
    ],
)
def test_bad_options_are_named(irregular, options):
    with pytest.raises((ValueError, TypeError), match=next(iter(options))):
        born.fit(irregular, **options)


def test_a_device_gets_one_capped_job_a_step(irregular, tmp_path):
    service = ServiceDouble()
    options = {"seed": 0, "layers": 1, "shots": 50, "steps": 2, "store": tmp_path / "run"}
    options["backend"] = service.backend("ibm_manila")
    with pytest.raises((ValueError, RuntimeError), match=r"budget is 0\.5 s"):
        born.fit(irregular, budget=1, **options)
    assert service.history() == []
    first = born.fit(irregular, budget=60, **options)
    assert born.fit(irregular, budget=60, **options).history == first.history
    assert len(service.history()) == 2


def test_no_store_needs_no_seed():
    pairs = {("a", "x"): 1, ("b", "y"): 2}
    assert len(born.fit(pairs, shots=10, steps=2, store=False).history) == 2
