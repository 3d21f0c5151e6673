"""A `Model` as a differentiable layer."""

from typing import Any, NamedTuple

import torch
from numpy.typing import ArrayLike

from qgraph_qiskit.encoding import Encoding, qaoa
from qgraph_qiskit.learning.geometric.closed_form import ClosedForm
from qgraph_qiskit.learning.geometric.general import through_model
from qgraph_qiskit.learning.geometric.tables import Tables, inputs_of
from qgraph_qiskit.model import Model

DEFAULT_OBSERVABLES = (
    "x[i,j] Z[i] Z[j]",
    "x[i,j] Z[i] Z[j] -> i",
    "Z[i] Z -> i",
    "x[i,j] Z[i] Z[j] -> i,j",
)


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
    """A `Model` as a layer over a `Data` or a `Batch`, differentiable in its parameters and inputs.

    Orbits read `edge_weight` as `x`, the columns of `data.x` as `node_x_0`, `node_x_1`, ... and
    those of `edge_attr` as `edge_attr_0`, ...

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
        self._inputs, self._closed_form = inputs_of(self.model), ClosedForm(self.model)

    @property
    def widths(self) -> tuple[int, ...]:
        """The numbers of graph, node and edge outputs."""
        return tuple(self.model.readout.orders.count(order) for order in range(3))

    def forward(self, data: Any) -> Outputs:
        """Return the outputs, with the dtype and device of the parameters."""
        return self.evaluate(data, self.params)

    def evaluate(self, data: Any, params: torch.Tensor) -> Outputs:
        """Return the outputs at other parameters."""
        tables = Tables(data, self._inputs)
        outputs = self._closed_form(tables, params) or through_model(self.model, tables, params)
        return Outputs(*outputs)

    def extra_repr(self) -> str:
        return repr(self.model)
