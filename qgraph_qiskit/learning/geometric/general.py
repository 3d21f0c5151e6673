"""Any `Model` over a batch, one graph at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data

from qgraph_qiskit.encoding import Pulse
from qgraph_qiskit.graphs import as_graphs
from qgraph_qiskit.learning.geometric.tables import Tables, array, inputs_of, place
from qgraph_qiskit.learning.input_gradients import input_gradients
from qgraph_qiskit.model import Model


def through_model(model: Model, tables: Tables, params: torch.Tensor) -> Sequence[torch.Tensor]:
    """Return the graph, node and edge outputs."""
    wanted = [key for key, tensor in tables.tensors.items() if tensor.requires_grad]
    wanted = wanted if torch.is_grad_enabled() else []
    if wanted and not model.is_exact:
        raise ValueError(f"On shots the layer gives no gradient by data.{wanted[0]}. Detach it.")
    if wanted and any(isinstance(layer, Pulse) for layer in model.encoding.layers):
        raise ValueError(f"A Pulse gives no gradient by data.{wanted[0]}. Detach it.")
    tracked = params.requires_grad and torch.is_grad_enabled()
    inputs = (tables.tensors[key] for key in wanted)
    return _Evaluation.apply(_Layout(model, tables), tracked, wanted, params, *inputs)


class _Layout:
    """Moves between a model's outputs for each graph and a batch's three tables."""

    def __init__(self, model: Model, tables: Tables) -> None:
        self.model, self._tensors = model, tables.tensors
        self._starts = np.append(0, np.cumsum(tables.sizes))
        owners = tables.members[tables.arcs[0]]
        self._arcs = tables.arcs - self._starts[owners]
        ends = np.cumsum(np.bincount(owners, minlength=len(tables.sizes)))
        self._edges = np.split(np.argsort(owners, kind="stable"), ends[:-1])
        self.graphs = as_graphs(map(self._member, range(len(tables.sizes))))
        orders = model.readout.orders
        self._columns = [(order, orders[:k].count(order)) for k, order in enumerate(orders)]

    def gather(self, outputs: Sequence[Any]) -> list[np.ndarray]:
        """Return the graph, node and edge tables."""
        lengths = len(self.graphs), self._starts[-1], self._arcs.shape[1]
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

    def by_input(self, key: str, params: np.ndarray, cotangents: list[Any]) -> torch.Tensor:
        """Return the gradient by one of the data's tensors."""
        tensor = self._tensors[key]
        result = np.zeros((len(tensor), tensor.shape[1:].numel()))
        names = [name for name in inputs_of(self.model) if place(name)[0] == key]
        for k, (graph, cotangent) in enumerate(zip(self.graphs, cotangents, strict=True)):
            (_, nodes, edges), (_, _, arcs) = self._places(k)
            entries = np.arange(graph.num_nodes)[:, None] if key == "x" else np.column_stack(arcs)
            found = input_gradients(self.model, graph, params, cotangent, names, entries)
            for name, gradient in found.items():
                result[nodes if key == "x" else edges, place(name)[1] or 0] = gradient
        return torch.from_numpy(result).to(tensor).reshape(tensor.shape)

    def _member(self, k: int) -> Data:
        (_, nodes, edges), _ = self._places(k)
        parts = {key: table[nodes if key == "x" else edges] for key, table in self._tensors.items()}
        parts = {
            key: part.double() if part.is_floating_point() else part for key, part in parts.items()
        }
        index = torch.from_numpy(self._arcs[:, edges])
        return Data(edge_index=index, num_nodes=int(nodes.stop - nodes.start), **parts)

    def _places(self, k: int) -> tuple[Any, Any]:
        """Return, by order, graph k's rows of the table and the entries of its outputs there."""
        rows = k, slice(*self._starts[k : k + 2]), self._edges[k]
        return rows, ((), (), tuple(self._arcs[:, self._edges[k]]))


class _Evaluation(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> tuple[torch.Tensor, ...]:
        ctx.layout, ctx.tracked, ctx.keys, params = arguments[:4]
        ctx.params, model = array(params), ctx.layout.model
        if ctx.tracked:
            outputs, ctx.pullback = model.linearize(ctx.layout.graphs, ctx.params)
        else:
            outputs = model(ctx.layout.graphs, ctx.params)
        return tuple(torch.from_numpy(table).to(params) for table in ctx.layout.gather(outputs))

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, *slopes: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        cotangents, by_params = ctx.layout.scatter(list(map(array, slopes))), None
        if ctx.tracked:
            by_params = torch.from_numpy(ctx.pullback(cotangents).sum(axis=0)).to(slopes[0])
        by_inputs = (ctx.layout.by_input(key, ctx.params, cotangents) for key in ctx.keys)
        return (None, None, None, by_params, *by_inputs)
