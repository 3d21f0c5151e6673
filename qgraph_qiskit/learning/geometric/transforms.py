"""Transforms that add quantum features or a positional encoding to a graph."""

from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch_geometric.transforms import BaseTransform

from qgraph_qiskit._util.checks import whole_number
from qgraph_qiskit.encoding import Encoding
from qgraph_qiskit.learning.geometric.layer import DEFAULT_OBSERVABLES, QuantumGraphLayer
from qgraph_qiskit.learning.geometric.tables import Tables, array
from qgraph_qiskit.learning.walks import walk_encoding


class AddQuantumPE(BaseTransform):
    """A positional encoding from quantum walks, to use in place of `AddRandomWalkPE`.

    Its values lie in [-1, 1] and need no scaling. Unlike a random walk's, they also tell apart
    strongly regular graphs. Direction and loops are ignored, and `edge_weight` counts.

    Args:
        walk_length: How many columns there are.
        attr_name: The attribute to store them in; None appends them to `x`.

    Example:
        >>> import networkx as nx
        >>> from torch_geometric.utils import from_networkx
        >>> AddQuantumPE(8)(from_networkx(nx.cycle_graph(5))).quantum_pe.shape
        torch.Size([5, 8])
    """

    def __init__(self, walk_length: int = 20, attr_name: str | None = "quantum_pe") -> None:
        self.walk_length = whole_number("walk_length", walk_length, 1, 1000)
        self.attr_name = attr_name

    def forward(self, data: Any) -> Any:
        tables = Tables(data, ["x"])
        if (weights := tables.column("x", 2)) is None:
            raise ValueError("data.edge_weight must be one finite number for each edge.")
        columns = walk_encoding(len(tables.members), tables.arcs, array(weights), self.walk_length)
        _add(data, self.attr_name, "x", columns)
        return data

    def __repr__(self) -> str:
        return f"AddQuantumPE({self.walk_length}, attr_name={self.attr_name!r})"


class AddQuantumFeatures(BaseTransform):
    """A transform that adds a model's outputs at fixed parameters to a graph's features.

    Node outputs, and then invariants repeated on every node, are appended to `x`. Edge outputs are
    appended to `edge_attr`. With an `attr_name`, those two are left alone, and the outputs are
    stored under that name and under it with `edge_` in front. The other arguments are those of
    `QuantumGraphLayer`.

    Example:
        >>> import networkx as nx
        >>> from torch_geometric.utils import from_networkx
        >>> AddQuantumFeatures()(from_networkx(nx.cycle_graph(5)))
        Data(edge_index=[2, 10], num_nodes=5, x=[5, 3], edge_attr=[10, 1])
    """

    def __init__(
        self,
        encoding: Encoding | None = None,
        observables: Any = DEFAULT_OBSERVABLES,
        params: ArrayLike | None = None,
        *,
        attr_name: str | None = None,
        **options: Any,
    ) -> None:
        self._layer = QuantumGraphLayer(encoding, observables, params, **options)
        self.model, self.attr_name = self._layer.model, attr_name
        self.params = self.model.check_params(params)

    def forward(self, data: Any) -> Any:
        with torch.no_grad():
            graph, node, edge = map(array, self._layer.evaluate(data, torch.tensor(self.params)))
        _add(data, self.attr_name, "x", np.hstack([node, graph[Tables(data, ()).members]]))
        _add(data, self.attr_name and f"edge_{self.attr_name}", "edge_attr", edge)
        return data

    def __repr__(self) -> str:
        # A data set compares this text to tell whether its stored files are out of date.
        model = self.model
        settings = [model.names, self.params.tolist(), model.normalize, model.options.get("shots")]
        settings += [self.attr_name] if self.attr_name else []
        return f"AddQuantumFeatures({model.encoding!r}, {', '.join(map(repr, settings))})"


def _add(data: Any, name: str | None, default: str, new: np.ndarray) -> None:
    """Store columns under a name or, without one, append them to the default attribute."""
    if not new.shape[1]:
        return
    old = None if name else getattr(data, default, None)
    dtype = old.dtype if old is not None and old.is_floating_point() else torch.get_default_dtype()
    columns = torch.as_tensor(new, dtype=dtype, device=getattr(data.edge_index, "device", None))
    if old is not None:
        columns = torch.cat([(old[:, None] if old.ndim == 1 else old).to(dtype), columns], dim=1)
    data[name or default] = columns
