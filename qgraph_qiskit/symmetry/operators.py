"""A Qiskit operator as a sum of orbits, which every engine and backend can measure."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from qgraph_qiskit.graphs.features import Feature
from qgraph_qiskit.graphs.operators import Literal, Register, pauli_terms
from qgraph_qiskit.symmetry.notation import LETTERS, Pattern
from qgraph_qiskit.symmetry.orbit import Orbit, as_orbits

# Reading an orbit takes a table over the subsets of its indices.
_MOST_INDICES = 12


def operator_orbits(operator: Any) -> dict[Orbit, float]:
    """Return orbits whose sum with these coefficients is the operator, on a graph of its width.

    The absolute coefficients within each orbit add up to 1, so normalising changes nothing.
    """
    terms, n = pauli_terms(operator), operator.num_qubits
    groups: dict[tuple[str, str], list[tuple[list[int], float]]] = defaultdict(list)
    for letters, qubits, value in terms or [("", [], 0.0)]:
        pins, sites, free = _pinned(letters, qubits, n)
        groups[pins, free].append((sites, value))
    register, result = Register.of(n, terms), {}
    for (pins, free), group in groups.items():
        rows, values = map(np.array, zip(*group, strict=True))
        total = float(abs(values).sum())
        name = Literal.of(Feature.from_entries(rows, values / (total or 1)), register)
        counts = tuple((n - len(pins)) * (letter == free) for letter in LETTERS)
        result[Orbit.uncached(Pattern(name, tuple(range(len(pins))), (), pins, counts))] = total
    return result


def _pinned(letters: str, qubits: list[int], n: int) -> tuple[str, list[int], str]:
    """Return the letters to pin, their qubits, and the letter on all other qubits.

    At least one qubit is pinned, if only with I, so that each orbit has a tensor.
    """
    placed, free = dict(zip(qubits, letters, strict=True)), "I"
    if len(letters) > _MOST_INDICES:
        ((free, _),) = Counter(letters).most_common(1)
        placed = {q: letter for q in range(n) if (letter := placed.get(q, "I")) != free}
        if len(placed) > _MOST_INDICES:
            raise ValueError(
                f"A term must act on at most {_MOST_INDICES} qubits, or have one letter on all but "
                f"{_MOST_INDICES}; got one on {len(letters)} of {n}."
            )
    order = sorted(placed, key=placed.__getitem__)
    return "".join(map(placed.__getitem__, order)) or free, order or [0], free


def orbits_to_dict(orbits: Sequence[Orbit]) -> dict[str, Any]:
    """Return orbits as JSON data: their texts, and the tensors of any that came from operators."""
    tensors = {
        str(name): [name.register.num_qubits, name.feature.to_dict()]
        for orbit in orbits
        if isinstance(name := orbit.input, Literal)
    }
    return {"orbits": list(map(str, orbits)), **({"operators": tensors} if tensors else {})}


def orbits_from_dict(data: Mapping[str, Any]) -> tuple[Orbit, ...]:
    """Rebuild orbits from `orbits_to_dict`."""
    names: dict[str | None, Literal] = {
        text: Literal.of(Feature.from_dict(tensor), Register.of(width, []))
        for text, (width, tensor) in data.get("operators", {}).items()
    }
    return tuple(
        Orbit.uncached(o.pattern._replace(input=names[o.input])) if o.input in names else o
        for o in as_orbits(data["orbits"])
    )
