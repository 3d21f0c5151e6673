"""Choosing an engine by cost, or refusing with what would fit."""

import functools
import importlib
import math
from types import ModuleType

from qgraph_qiskit._util.memory import available_memory, fits
from qgraph_qiskit.encoding import Program
from qgraph_qiskit.symmetry import Orbit

# Seconds and bytes, by engine.
Costs = dict[str, tuple[float, int]]

STATEVECTOR = "statevector"
ENGINES = (STATEVECTOR, "depth_one", "light_cone")
MAX_SECONDS = 7 * 24 * 3600.0

# Up to this size the state vector is done before another engine has estimated its cost.
SMALL = 14

_SCOPE = {
    "depth_one": "Z observables of low weight after one ZZ layer and any one-qubit rotations",
    "light_cone": "terms of low weight on a sparse graph, from a product state",
}


@functools.cache
def module(engine: str) -> ModuleType:
    """Return an engine's package, which loads Numba."""
    return importlib.import_module(f"{__package__}.{engine}")


def check_engine(engine: str | None) -> None:
    """Raise unless `engine` is None or names one."""
    if engine is not None and engine not in ENGINES:
        raise ValueError(f"engine must be None or one of {', '.join(ENGINES)}, got {engine!r}.")


def choose(program: Program, orbits: tuple[Orbit, ...], engine: str | None, states: int) -> str:
    """Return the fastest engine that fits, or `engine` if it is given and fits.

    Args:
        program: The encoding on its graph.
        orbits: What is to be measured.
        engine: The only engine to consider, if any.
        states: How many state vectors the task needs: 1 for values, 2 for gradients.

    Raises:
        MemoryError: No engine fits in memory and in `MAX_SECONDS`.
        ValueError: The engine asked for does not apply.
    """
    if engine in (None, STATEVECTOR) and program.num_qubits <= SMALL:
        return STATEVECTOR
    costs: Costs = {}
    for name in [engine] if engine else ENGINES:
        if (cost := _estimate(name, program, orbits, states, costs)) is not None:
            costs[name] = cost
    if engine and not costs:
        raise ValueError(
            f"The engine {engine!r} is for {_SCOPE[engine]}. It does not apply to this model on "
            f"{program.graph.title}; leave engine out."
        )
    if (best := _fastest(costs)) is None:
        raise MemoryError(_refusal(program, costs, orbits))
    return best


def _fastest(costs: Costs) -> str | None:
    """Return the fastest engine that fits. Memory is slow to look up, so time is compared first."""
    timely = sorted((cost, name) for name, cost in costs.items() if cost[0] < MAX_SECONDS)
    return next((name for (_, size), name in timely if fits(size)), None)


def _estimate(
    engine: str, program: Program, orbits: tuple[Orbit, ...], states: int, known: Costs
) -> tuple[float, int] | None:
    """Return an engine's cost; None if it does not apply, or if asking costs more than it saves."""
    if engine == STATEVECTOR:
        return module(engine).cost(program, orbits, states)
    if engine == "depth_one":
        quick = known and known[STATEVECTOR][0] <= 5e-4
        return None if quick else module(engine).cost(program, orbits)
    rival = known[best][0] if (best := _fastest(known)) else MAX_SECONDS
    return module(engine).cost(program, orbits, states, rival=rival) if rival > 3e-3 else None


def _refusal(program: Program, costs: Costs, orbits: tuple[Orbit, ...]) -> str:
    free = available_memory()
    reasons = []
    for name, (seconds, size) in costs.items():
        if size <= free:
            reasons.append(f"{name} would take more than a week ({seconds:.0e} s)")
        elif name == STATEVECTOR:
            most = program.num_qubits - math.ceil(math.log2(size) - math.log2(free))
            reasons.append(f"{name} needs {_bytes(size)}, and fits at most {most} nodes")
        else:
            reasons.append(f"{name} needs about {_bytes(size)}")
    remedy = "Use a smaller graph, or shots on a device."
    if orbits:
        remedy = (
            "Larger graphs are exact at depth one with a small max_weight, or, if they are sparse, "
            "for few layers and observables such as 'x[i,j] Z[i] Z[j]'. Otherwise use shots."
        )
    return (
        f"No exact engine can run {program.graph.title} with {_bytes(free)} of memory available: "
        f"{'; '.join(reasons)}. {remedy}"
    )


def _bytes(size: int) -> str:
    if size >= 2**64:
        return f"2^{math.log2(size):.0f} bytes"
    return f"{int(size):,} bytes ({size / 2**30:,.1f} GiB)"
