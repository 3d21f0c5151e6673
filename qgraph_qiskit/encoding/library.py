"""Known models as encodings."""

import math
from functools import lru_cache

from qgraph_qiskit._util.checks import whole_number
from qgraph_qiskit.encoding.encoding import Encoding
from qgraph_qiskit.encoding.evolution import Evolution

ISING = "x[i,j] Z[i] Z[j]"
MAX_LAYERS = 10_000
_WITH_FIELDS = Evolution({ISING: 1, "h[i] Z[i]": 2})


def qaoa(layers: int = 1, *, fields: bool = False) -> Encoding:
    """Return the QAOA encoding of Eq. 41, with angles in the order ZZ, X, ZZ, X, ...

    With `fields`, the cost also has twice `h[i] Z[i]`. An edge counts twice as well, so on the
    graph of an Ising operator H a cost layer is exp(-2i angle H).

    Example:
        >>> qaoa(1)
        Encoding(['x[i,j] Z[i] Z[j]', 'X'], initial_state='+')
    """
    return _repeated((_WITH_FIELDS if fields else ISING, "X"), layers)


def extended_qaoa(layers: int = 1) -> Encoding:
    """Return the encoding of Eq. 45, with angles in the order ZZ, X, Z, X, ..."""
    return _repeated((ISING, "X", "Z", "X"), layers)


def graph_state() -> Encoding:
    """Return the graph state: a CZ on every edge of |+>. It has no parameter.

    An edge of weight w gets a controlled phase of π w; a lone arc gets half of that.
    """
    terms = {"x[i,j]": -0.5, "x[i,j] Z[i]": 0.5, "x[i,j] Z[j]": 0.5, ISING: -0.5}
    return Encoding([Evolution(terms, angle=math.pi / 4)])


def skolik(layers: int = 1, node_feature: str = "alpha") -> Encoding:
    """Return the equivariant circuit of Skolik et al. (2023), with angles γ, β, γ, β, ...

    A layer is exp(-i γ Σ w Z Z), with each undirected edge once, then Rx(β α) on every node,
    where α is the node feature.
    """
    layer = (Evolution({ISING: 0.5}), Evolution({f"{node_feature}[i] X[i]": 0.5}))
    return _repeated(layer, layers)


@lru_cache(maxsize=64, typed=True)
def _repeated(layer: tuple[str | Evolution, ...], layers: int) -> Encoding:
    return Encoding(layer * whole_number("layers", layers, 1, MAX_LAYERS))
