"""Text in figures: orbits as mathematics, and users' words as they were written."""

import itertools
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from matplotlib.figure import Figure
from matplotlib.text import Text

from qgraph_qiskit.measurement import Estimates
from qgraph_qiskit.symmetry import Orbit

_INDICES = "ijklmnpqrstu"
# More free letters than this are written as a power.
_SPELLED = 3


def formula(orbit: Orbit | str) -> str:
    r"""Return an orbit's expectation in Matplotlib's mathematics. Sums are over distinct nodes.

    Example:
        >>> print(formula("x[i,j] Z[i] Z[j]"), formula("Z[i] X^2 -> i"))
        $\langle \Sigma_{ij}\,x_{ij}Z_iZ_j\rangle$ $\langle \Sigma_{j<k}\,Z_iX_jX_k\rangle$
    """
    orbit = Orbit(orbit)
    names = iter(_INDICES[orbit.num_indices :])
    summed = "".join(_INDICES[k] for k in range(orbit.num_indices) if k not in orbit.output_indices)
    sums, factors = [summed] if summed else [], []
    if orbit.input:
        name = orbit.input if len(orbit.input) == 1 else rf"\mathrm{{{_escaped(orbit.input)}}}"
        factors.append(f"{name}_{{{''.join(_INDICES[k] for k in orbit.input_indices)}}}")
    factors += [f"{pin}_{_INDICES[k]}" for k, pin in enumerate(orbit.pins) if pin != "I"]
    for letter, count in zip("XYZ", orbit.counts, strict=True):
        if sum(orbit.counts) > _SPELLED and count:
            factors.append(rf"{letter}^{{\otimes {count}}}")
        elif own := list(itertools.islice(names, count)):
            sums.append("<".join(own))
            factors += [f"{letter}_{index}" for index in own]
    sign = rf"\Sigma_{{{','.join(sums)}}}\," if sums else r"\Sigma\," * any(orbit.counts)
    return rf"$\langle {sign}{''.join(factors) or 'I'}\rangle$"


def set_observable(text: Text, name: Any) -> None:
    """Write an observable's name: as mathematics if it is an orbit, and otherwise as it is."""
    text.set(text=str(name), parse_math=False)
    with suppress(TypeError, ValueError, IndexError):
        text.set(text=formula(name), parse_math=True)


def add_legend(figure: Figure, handles: Iterable[Any], labels: Iterable[Any]) -> None:
    """Put a legend of plain text beside the axes."""
    texts = [str(label) for label in labels]
    legend = figure.legend(list(handles), texts, loc="outside right upper", frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)


def described(estimates: Iterable[Estimates]) -> str:
    """Say what values are, so that no figure passes off noisy or rehearsed ones as others."""
    words: dict[str, None] = {}
    for item in estimates:
        if item.engine == "forecast":
            words["forecast"] = None
            continue
        words["measured" if item.gate_noise == "none" else f"gate noise {item.gate_noise}"] = None
        words |= dict.fromkeys(
            ["approximate"] * item.approximate + ["signal lost"] * item.signal_lost
        )
    return ", ".join(words)


def _escaped(name: str) -> str:
    return "".join({"_": r"\_", "%": r"\%", "~": r"\sim "}.get(letter, letter) for letter in name)
