"""Quantum models inside PyTorch Geometric (section IV.3 of the paper). Needs the torch extra."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from qgraph_qiskit.encoding import Encoding, Pulse, qaoa
from qgraph_qiskit.graphs import as_graphs
from qgraph_qiskit.graphs.convert import geometric_weight_key
from qgraph_qiskit.model import Model

try:
    import torch
    from torch_geometric.data import Data
    from torch_geometric.transforms import BaseTransform
except ImportError as error:
    raise ImportError(
        'This needs PyTorch and PyTorch Geometric: pip install "qgraph-qiskit[torch]".'
    ) from error

DEFAULT_OBSERVABLES = (
    "x[i,j] Z[i] Z[j]",
    "x[i,j] Z[i] Z[j] -> i",
    "Z[i] Z -> i",
    "x[i,j] Z[i] Z[j] -> i,j",
)

# The attribute of a `Data` behind each input of an orbit, without its column number.
_KEYS = {"x": "edge_weight", "node_x": "x", "edge_attr": "edge_attr"}


class Outputs(NamedTuple):
    """A layer's outputs by order, with a column for each observable of that order.

    Attributes:
        graph: Shape (graphs, invariant observables).
        node: Shape (nodes, observables `-> i`), in the batch's node order.
        edge: Shape (edges, observables `-> i,j`), read at each column of `edge_index`.
    """

    graph: torch.Tensor
    node: torch.Tensor
    edge: torch.Tensor


class QuantumGraphLayer(torch.nn.Module):
    """A `Model` as a layer over a `Data` or a `Batch`, differentiable in its parameters.

    Orbits read `edge_weight` as `x`, the columns of `data.x` as `node_x_0`, `node_x_1`, ... and
    those of `edge_attr` as `edge_attr_0`, ... No gradient flows back into these.

    Args:
        encoding: By default `qaoa(1)`, which has a closed form at every size.
        observables: Of order 0, 1 or 2, mixed freely; by default `DEFAULT_OBSERVABLES`.
        params: The first parameters; by default the encoding's.
        **options: Those of `Model`. On a backend, a pass that tracks gradients is one run of the
            shift rule.

    Example:
        >>> import networkx as nx
        >>> from torch_geometric.utils import from_networkx
        >>> outputs = QuantumGraphLayer()(from_networkx(nx.bull_graph()))
        >>> [tuple(part.shape) for part in outputs]
        [(1, 1), (5, 2), (10, 1)]
    """

    def __init__(
        self,
        encoding: Encoding | None = None,
        observables: Any = DEFAULT_OBSERVABLES,
        params: ArrayLike | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        self.model = Model(qaoa(1) if encoding is None else encoding, observables, **options)
        for name, order in zip(self.model.names, self.model.readout.orders, strict=True):
            if order > 2:
                raise ValueError(f"A layer's observables have at most two outputs, got '{name}'.")
        values = torch.tensor(self.model.check_params(params), dtype=torch.get_default_dtype())
        self.params = torch.nn.Parameter(values)

    @property
    def widths(self) -> tuple[int, ...]:
        """The numbers of graph, node and edge outputs."""
        return tuple(self.model.readout.orders.count(order) for order in range(3))

    def forward(self, data: Any) -> Outputs:
        """Return the outputs, with the dtype and device of the parameters."""
        layout = _Layout(self.model, data)
        for key, tensor in _tensors(self.model, data).items():
            if tensor.requires_grad and torch.is_grad_enabled():
                raise ValueError(
                    f"The layer reads data.{key} but gives no gradient by it. Detach it first."
                )
        tracked = self.params.requires_grad and torch.is_grad_enabled()
        return Outputs(*_Evaluation.apply(self.params, layout, tracked))

    def extra_repr(self) -> str:
        return repr(self.model)


class AddQuantumFeatures(BaseTransform):
    """A transform that appends a model's outputs at fixed parameters to a graph's features.

    Node outputs, and then invariants repeated on every node, are appended to `x`. Edge outputs are
    appended to `edge_attr`. The arguments are those of `QuantumGraphLayer`.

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
        **options: Any,
    ) -> None:
        self.model = QuantumGraphLayer(encoding, observables, params, **options).model
        self.params = self.model.check_params(params)

    def forward(self, data: Any) -> Any:
        layout = _Layout(self.model, data)
        graph, node, edge = layout.gather(self.model(layout.graphs, self.params))
        repeated = graph.repeat(np.diff(layout.node_starts), axis=0)
        for key, new in (("x", np.hstack([node, repeated])), ("edge_attr", edge)):
            if new.shape[1]:
                data[key] = _appended(getattr(data, key, None), new, data)
        return data

    def __repr__(self) -> str:
        # A data set compares this text to tell whether its stored files are out of date.
        model = self.model
        settings = [model.names, self.params.tolist(), model.normalize, model.options.get("shots")]
        return f"AddQuantumFeatures({model.encoding!r}, {', '.join(map(repr, settings))})"


class _Layout:
    """Moves between a model's outputs for each graph and a batch's three tables."""

    def __init__(self, model: Model, data: Any) -> None:
        if not hasattr(data, "edge_index"):
            raise TypeError(f"Expected a PyTorch Geometric Data or Batch, got {type(data)}.")
        self.model = model
        index, batch = data.edge_index, getattr(data, "batch", None)
        if index is None and "adj_t" in data:
            raise ValueError("The layer needs edge_index, but the data has only adj_t.")
        arcs = np.empty((2, 0), np.intp) if index is None else index.numpy(force=True)
        # A batch's own slices go stale when its edges change, as under edge dropout.
        members = np.zeros(data.num_nodes, np.intp) if batch is None else batch.numpy(force=True)
        owners = members[arcs[0]]
        if (np.diff(members) < 0).any() or (owners != members[arcs[1]]).any():
            raise ValueError("data.batch must be sorted, and no edge may join two of its graphs.")
        sizes = np.bincount(members, minlength=getattr(data, "num_graphs", 1))
        self.node_starts = np.append(0, np.cumsum(sizes))
        self._arcs = arcs - self.node_starts[owners]
        ends = np.cumsum(np.bincount(owners, minlength=len(sizes)))
        self._edges = np.split(np.argsort(owners, kind="stable"), ends[:-1])
        tensors = _tensors(model, data)
        self.graphs = as_graphs(self._member(k, tensors) for k in range(len(sizes)))
        orders = model.readout.orders
        self._columns = [(order, orders[:k].count(order)) for k, order in enumerate(orders)]

    def gather(self, outputs: Sequence[Any]) -> list[np.ndarray]:
        """Return the graph, node and edge tables."""
        lengths = len(self.graphs), self.node_starts[-1], self._arcs.shape[1]
        tables = [np.zeros((n, self.model.readout.orders.count(k))) for k, n in enumerate(lengths)]
        for k, output in enumerate(outputs):
            rows, entries = self._places(k)
            for (order, column), part in zip(self._columns, self.model.split(output), strict=True):
                tables[order][rows[order], column] = part[entries[order]]
        return tables

    def scatter(self, tables: Sequence[np.ndarray]) -> list[Any]:
        """Apply the transpose of `gather`."""
        cotangents = []
        for k, graph in enumerate(self.graphs):
            (rows, entries), parts = self._places(k), []
            for order, column in self._columns:
                parts.append(np.zeros((graph.num_nodes,) * order))
                np.add.at(parts[-1], entries[order], tables[order][rows[order], column])
            cotangents.append(self.model.join(parts))
        return cotangents

    def _member(self, k: int, tensors: dict[str, torch.Tensor]) -> Data:
        (_, nodes, edges), _ = self._places(k)
        parts = {key: table[nodes if key == "x" else edges] for key, table in tensors.items()}
        index = torch.from_numpy(self._arcs[:, edges])
        return Data(edge_index=index, num_nodes=int(nodes.stop - nodes.start), **parts)

    def _places(self, k: int) -> tuple[Any, Any]:
        """Return, by order, graph k's rows of the table and the entries of its outputs there."""
        rows = k, slice(*self.node_starts[k : k + 2]), self._edges[k]
        return rows, ((), (), tuple(self._arcs[:, self._edges[k]]))


class _Evaluation(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, params: torch.Tensor, layout: _Layout, tracked: bool
    ) -> tuple[torch.Tensor, ...]:
        request = layout.graphs, _array(params)
        ctx.layout = layout
        if tracked:
            outputs, ctx.pullback = layout.model.linearize(*request)
        else:
            outputs = layout.model(*request)
        return tuple(torch.from_numpy(table).to(params) for table in layout.gather(outputs))

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, *slopes: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        cotangents = ctx.layout.scatter(list(map(_array, slopes)))
        return torch.from_numpy(ctx.pullback(cotangents).sum(axis=0)).to(slopes[0]), None, None


def _array(tensor: torch.Tensor) -> np.ndarray:
    """Return a copy in double precision. NumPy has no bfloat16."""
    return tensor.detach().cpu().double().numpy().copy()


def _tensors(model: Model, data: Any) -> dict[str, torch.Tensor]:
    """Return those of the data's tensors that a model reads."""
    orbits = list(model.readout.orbits)
    for layer in model.encoding.layers:
        orbits += layer.orbits if isinstance(layer, Pulse) else [term[0] for term in layer.terms]
    read = {orbit.input.rstrip("0123456789_") for orbit in orbits if orbit.input}
    sources = {key: key for name, key in _KEYS.items() if name in read}
    if "x" in read:
        sources["edge_weight"] = geometric_weight_key(data)
    return {key: data[source] for key, source in sources.items() if source in data}


def _appended(old: torch.Tensor | None, new: np.ndarray, data: Any) -> torch.Tensor:
    dtype = old.dtype if old is not None and old.is_floating_point() else torch.get_default_dtype()
    columns = torch.as_tensor(new, dtype=dtype, device=getattr(data.edge_index, "device", None))
    if old is None:
        return columns
    return torch.cat([(old[:, None] if old.ndim == 1 else old).to(dtype), columns], dim=1)
