"""Fitting a Born machine, by exact gradients or by SPSA."""

import math
import warnings
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from qgraph_qiskit._util.checks import whole_number
from qgraph_qiskit._util.progress import progress_bar
from qgraph_qiskit._util.threads import one_blas_thread
from qgraph_qiskit.born.ansatz import Ansatz
from qgraph_qiskit.born.distribution import JointDistribution, as_distribution
from qgraph_qiskit.born.losses import Loss, Objective
from qgraph_qiskit.born.machine import BornMachine
from qgraph_qiskit.born.sampling import measure
from qgraph_qiskit.spsa import spsa

Method = Literal["gradient", "spsa"]
Observer = Callable[[np.ndarray, int], list[np.ndarray]]

_SHALLOW_LAYERS = 10
# Up to this width, an angle for every amplitude trains within about a minute.
_EXACT_QUBITS = 14
# SPSA's first rate, times the number of angles and the loss's steepness. Twice this diverges.
_RATE = 30.0


def fit(
    pairs: Any,
    seed: int | None = None,
    *,
    method: Method | None = None,
    loss: Loss | None = None,
    layers: int | None = None,
    steps: int = 1000,
    smoothing: float = 0.0,
    floor: float = 1e-6,
    initial_params: Any = None,
    backend: Any = None,
    shots: int | None = None,
    **options: Any,
) -> BornMachine:
    """Fit a quantum circuit Born machine to weighted (prefix, suffix) pairs.

    Args:
        pairs: A `JointDistribution`, or anything that makes one, such as ``{pair: weight}``.
        seed: Fixes the initial angles, SPSA's directions and a simulator's shots.
        method: "gradient" (L-BFGS on exact gradients) or "spsa". The default is "gradient",
            or "spsa" on shots.
        loss: "hellinger", the default for gradients, or "kl", the default for SPSA, which is
            KL(learned ‖ target). With too few layers, KL drops pairs and Hellinger adds some.
        layers: The number of CNOT rings. By default gradients get a quarter more angles than
            there are amplitudes, enough for an exact fit. SPSA gets 10, and so do gradients,
            with a warning, above 14 qubits.
        steps: The number of SPSA steps, or the most L-BFGS iterations for each loss.
        smoothing: The share of the target to replace by the uniform distribution on outcomes.
        floor: What KL takes for a target of zero, where it would be infinite.
        initial_params: The angles to start from, such as another machine's. Random by default.
        backend: As for `qgraph_qiskit.sample`. With this or ``shots``, SPSA trains on measured
            frequencies, one job a step. Otherwise it trains on exact probabilities.
        shots: Shots for each of a step's two circuits; 4096 by default. Without a backend they
            are drawn from the exact state.
        **options: Passed to `sample_circuits`. With ``store``, the same call resumes an
            interrupted fit, and pays for no finished step again. A ``budget`` is for the whole
            fit: each step gets an equal share.

    Example:
        >>> machine = fit({("red", "apple"): 3, ("yellow", "banana"): 1}, seed=0)
        >>> round(machine.distribution()["red", "apple"], 3)
        0.75
    """
    target = as_distribution(pairs)
    on_shots = backend is not None or shots is not None
    method, loss = _choices(method, loss, on_shots)
    _check_options(options, on_shots, seed)
    objective = Objective(target.state(), smoothing=smoothing, floor=floor)
    steps = whole_number("steps", steps, 0)
    if layers is None:
        layers = _default_layers(target, method, initial_params)
    ansatz = Ansatz(target.num_qubits, layers)
    rng = np.random.default_rng(seed)
    params = rng.uniform(-np.pi, np.pi, ansatz.num_params)
    if initial_params is not None:
        params = ansatz.angles(initial_params).ravel()
    if method == "gradient":
        # KL alone, from random angles, settles on a few of the pairs and never finds the rest.
        if loss == "kl" and initial_params is None:
            params, _ = _descend(ansatz, objective.hellinger, params, steps)
        params, history = _descend(ansatz, getattr(objective, loss), params, steps)
    else:
        direction_seed, shot_seed = rng.integers(2**63, size=2).tolist()
        if options.get("budget") and steps:
            options["budget"] /= steps
        observe = _observer(ansatz, backend, shots, shot_seed, options)
        params, history = _perturb(observe, objective, loss, params, steps, direction_seed)
    return BornMachine(
        target=target,
        layers=ansatz.layers,
        params=params,
        smoothing=smoothing,
        floor=floor,
        history=tuple(history),
    )


def _choices(method: Method | None, loss: Loss | None, on_shots: bool) -> tuple[Method, Loss]:
    if method not in (None, "gradient", "spsa"):
        raise ValueError(f"method must be 'gradient' or 'spsa', got {method!r}.")
    if loss not in (None, "hellinger", "kl"):
        raise ValueError(f"loss must be 'hellinger' or 'kl', got {loss!r}.")
    if on_shots and method == "gradient":
        raise ValueError("Gradients are exact: to train with backend or shots, use method='spsa'.")
    if on_shots or method == "spsa":
        return "spsa", loss or "kl"
    return "gradient", loss or "hellinger"


def _check_options(options: dict[str, Any], on_shots: bool, seed: int | None) -> None:
    if options and not on_shots:
        raise TypeError(f"fit takes no {', '.join(options)} without backend or shots.")
    if options.get("store") and seed is None:
        raise ValueError("store needs a seed, without which a second call could not resume.")


def _default_layers(target: JointDistribution, method: Method, initial_params: Any) -> int:
    width = target.num_qubits
    if initial_params is not None:
        return max(np.size(initial_params) // width - 1, 0)
    if method == "spsa":
        return _SHALLOW_LAYERS
    if width <= _EXACT_QUBITS:
        return math.ceil(1.25 * 2**width / width)
    warnings.warn(
        f"On {width} qubits the default {_SHALLOW_LAYERS} layers can only approximate the target. "
        "Check the result's kl(), and choose layers yourself.",
        stacklevel=3,
    )
    return _SHALLOW_LAYERS


def _descend(
    ansatz: Ansatz,
    loss: Callable[[np.ndarray], tuple[float, np.ndarray]],
    params: np.ndarray,
    steps: int,
) -> tuple[np.ndarray, list[float]]:
    from scipy.optimize import minimize

    history: list[float] = []
    if not steps:
        return params, history
    # L-BFGS makes many tiny BLAS calls, which threads slow by up to fifty times.
    with one_blas_thread():
        result = minimize(
            ansatz.value_and_gradient,
            params,
            args=(loss,),
            jac=True,
            method="L-BFGS-B",
            options={"maxiter": steps, "maxfun": 20 * steps, "ftol": 1e-12, "gtol": 1e-8},
            callback=lambda intermediate_result: history.append(float(intermediate_result.fun)),
        )
    return result.x, history


def _perturb(
    observe: Observer, objective: Objective, loss: Loss, params: np.ndarray, steps: int, seed: int
) -> tuple[np.ndarray, list[float]]:
    evaluate = getattr(objective, loss)
    history: list[float] = []

    def record(_step: int, _params: np.ndarray, value: float) -> None:
        history.append(value)
        bar.update()

    with progress_bar(None, steps, "Training", "steps", leave=False) as bar:
        params = spsa(
            lambda points, step: [evaluate(state)[0] for state in observe(points, step)],
            params,
            steps=steps,
            learning_rate=_RATE / (max(len(params), 30) * objective.steepness(loss)),
            stability=100,
            seed=seed,
            callback=record,
        )
    return params, history


def _observer(
    ansatz: Ansatz, backend: Any, shots: int | None, seed: int, options: dict[str, Any]
) -> Observer:
    """Return what gives a step's amplitudes, or on shots the roots of its frequencies."""

    def exact(points: np.ndarray, _step: int) -> list[np.ndarray]:
        return [ansatz.amplitudes(params) for params in points]

    def measured(points: np.ndarray, step: int) -> list[np.ndarray]:
        step_seed = int(np.random.default_rng([seed, step]).integers(2**63))
        count, where = 4096 if shots is None else shots, "native" if backend is None else backend
        try:
            results = measure(ansatz, points, count, where, step_seed, **options)
        except Exception as error:
            shared = ", which gets an equal share of the budget" * bool(options.get("budget"))
            error.add_note(f"This was step {step + 1} of the fit{shared}.")
            raise
        return [np.sqrt(np.bincount(r, minlength=2**ansatz.num_qubits) / len(r)) for r in results]

    return exact if backend is None and shots is None else measured
