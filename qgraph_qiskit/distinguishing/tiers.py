"""Which observables to try on graphs of one size, cheapest first, and what each try costs."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from qgraph_qiskit.encoding import Encoding
from qgraph_qiskit.graphs import Graph
from qgraph_qiskit.simulation.engine import Cost
from qgraph_qiskit.simulation.job import Job
from qgraph_qiskit.symmetry import Orbit, basis

FAMILIES = ("M1", "M2", "M3")
# Up to this size one state vector gives every weight in about a millisecond.
SMALL = 20
# A try that is not required may take a state vector of 28 nodes under spin-flip symmetry.
OPTIONAL_BYTES = 2**31


class Tier(NamedTuple):
    """Observables that are evaluated together, and how results name them."""

    name: str
    orbits: tuple[Orbit, ...]


@dataclass(frozen=True)
class Observables:
    """What the user asked for: whole families, single orbits, and a limit on the families."""

    families: tuple[str, ...]
    orbits: tuple[Orbit, ...]
    max_weight: int | None

    @classmethod
    def parse(
        cls, observables: str | Orbit | Iterable[str | Orbit] | None, max_weight: int | None
    ) -> "Observables":
        """Sort names of families from orbits. None means M1 and M2."""
        observables = FAMILIES[:2] if observables is None else observables
        items = [observables] if isinstance(observables, str | Orbit) else list(observables)
        if not items:
            raise ValueError("observables must list an orbit or one of M1, M2 and M3, got none.")
        names = [item.strip().upper() if isinstance(item, str) else None for item in items]
        families = tuple(family for family in FAMILIES if family in names)
        orbits = [Orbit(i) for i, name in zip(items, names, strict=True) if name not in FAMILIES]
        for orbit in orbits:
            if max_weight is not None and not families and orbit.weight > max_weight:
                raise ValueError(
                    f"'{orbit}' has weight {orbit.weight}, above max_weight={max_weight}."
                )
        return cls(families, tuple(dict.fromkeys(orbits)), max_weight)

    @property
    def open_ended(self) -> bool:
        """Whether weights that are out of reach may be left out."""
        return bool(self.families) and self.max_weight is None


@lru_cache(maxsize=256)
def ladder(wanted: Observables, num_nodes: int) -> list[Tier]:
    """Return rising parts of the observables. The last holds them all."""
    singles = [str(orbit) for orbit in wanted.orbits]
    if not wanted.families:
        return [Tier(singles[0] if len(singles) == 1 else f"{len(singles)} orbits", wanted.orbits)]
    top = num_nodes if wanted.max_weight is None else min(wanted.max_weight, num_nodes)

    def up_to(weight: int) -> Tier:
        limit = None if weight == num_nodes else weight
        orbits = [o for family in wanted.families for o in basis(family, num_nodes, limit)]
        name = ", ".join(wanted.families) + f" to weight {weight}" * (limit is not None)
        extra = f" and {len(singles)} more" * bool(singles)
        return Tier(name + extra, tuple(dict.fromkeys([*orbits, *wanted.orbits])))

    tiers = [up_to(weight) for weight in (2, 4, 6) if weight < top and num_nodes > SMALL]
    if tiers and top == num_nodes and "M1" in wanted.families:
        tiers.insert(2, Tier(f"Z^{top}", (Orbit(f"Z^{top}"),)))
    return [*tiers, up_to(top)]


def within(cost: Cost, seconds: float) -> bool:
    """Return whether an optional try may be made."""
    return cost.seconds <= seconds and (cost.bytes <= OPTIONAL_BYTES or seconds == math.inf)


def required_cost(encoding: Encoding, graph: Graph, tier: Tier) -> Cost:
    """Return the cost on the engine that would run, or raise its `MemoryError`."""
    return Job(encoding.program(graph), tier.orbits).cost


def cost(encoding: Encoding, graph: Graph, tier: Tier) -> Cost | None:
    """Return the cost, or None if no engine can run the graph."""
    try:
        return required_cost(encoding, graph, tier)
    except MemoryError:
        return None


def worthwhile(
    tiers: list[Tier], encoding: Encoding, graphs: list[Graph], seconds: float
) -> list[Tier]:
    """Drop the parts that save little, if all the graphs will get the last tier anyway."""
    if len(tiers) == 1:
        return tiers
    affordable, forced, limit = True, True, 0.0
    for graph in graphs:
        if (whole := cost(encoding, graph, tiers[-1])) is None:
            return tiers
        affordable &= within(whole, seconds)
        limit = max(limit, whole.seconds / 4)
        # The first tier must run, and from a state vector the rest then comes free.
        first = cost(encoding, graph, tiers[0]) if forced else None
        forced = first is not None and first.seconds >= whole.seconds
        if not affordable and not forced:
            return tiers
    costs = () if forced else (cost(encoding, graphs[0], tier) for tier in tiers[:-1])
    return [t for t, c in zip(tiers, costs, strict=False) if c and c.seconds < limit] + tiers[-1:]
