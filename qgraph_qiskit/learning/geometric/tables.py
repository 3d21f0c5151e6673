"""What a model reads of a `Data` or a `Batch`."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data

from qgraph_qiskit.encoding import Pulse
from qgraph_qiskit.graphs.convert import geometric_weight_key
from qgraph_qiskit.model import Model
from qgraph_qiskit.symmetry import Orbit

__all__ = ["Data", "torch"]

# The attribute of a `Data` behind each input of an orbit, without its column number.
_KEYS = {"x": "edge_weight", "node_x": "x", "edge_attr": "edge_attr"}


class Tables:
    """A batch's structure, and the tensors that hold some inputs.

    Attributes:
        arcs: `edge_index`, of shape (2, arcs).
        members: The graph of each node.
        sizes: The node count of each graph.
        tensors: Those of "x", "edge_attr" and "edge_weight" that are read and there.
    """

    def __init__(self, data: Any, inputs: Iterable[str]) -> None:
        if not hasattr(data, "edge_index"):
            raise TypeError(f"Expected a PyTorch Geometric Data or Batch, got {type(data)}.")
        index, batch = data.edge_index, getattr(data, "batch", None)
        if index is None and (dense := [key for key in ("adj_t", "adj") if key in data]):
            raise ValueError(f"The layer needs edge_index, but the data has only {dense[0]}.")
        self.arcs = np.empty((2, 0), np.intp) if index is None else _numbers(index)
        # A batch's own slices go stale when its edges change, as under edge dropout.
        self.members = np.zeros(data.num_nodes, np.intp) if batch is None else _numbers(batch)
        if self.arcs.size and not 0 <= self.arcs.min() <= self.arcs.max() < len(self.members):
            raise ValueError(f"data.edge_index must name nodes 0 to {len(self.members) - 1}.")
        sources, targets = self.members[self.arcs]
        if (np.diff(self.members) < 0).any() or (sources != targets).any():
            raise ValueError("data.batch must be sorted, and no edge may join two of its graphs.")
        self.sizes = np.bincount(self.members, minlength=getattr(data, "num_graphs", 1))
        keys = {place(name)[0] for name in inputs} - {""}
        held = {key: geometric_weight_key(data) if key == "edge_weight" else key for key in keys}
        self.tensors = {key: data[source] for key, source in held.items() if source in data}

    def column(self, name: str, order: int) -> torch.Tensor | None:
        """Return an input for each node or arc, in double precision, if it is there and sound."""
        (key, column), length = place(name), (len(self.members), self.arcs.shape[1])[order - 1]
        if (key == "x") != (order == 1):
            return None
        if (table := self.tensors.get(key)) is None:
            return torch.ones(length, dtype=torch.double) if key == "edge_weight" else None
        table = table.reshape(-1) if key == "edge_weight" else table
        if column is not None and table.ndim == 2 and column < table.shape[1]:
            table = table[:, column]
        elif column is not None:
            return None
        sound = table.shape == (length,) and not table.is_complex() and table.isfinite().all()
        return table.to("cpu", torch.double) if sound else None


def place(name: str) -> tuple[str, int | None]:
    """Return the attribute that holds an input, and its column there."""
    base, _, number = name.rpartition("_")
    if number.isdecimal() and base != "x":
        return _KEYS.get(base, ""), int(number)
    return _KEYS.get(name, ""), None


def inputs_of(model: Model) -> set[str]:
    """Return the names of the inputs that a model reads."""
    orbits: list[Orbit] = list(model.readout.orbits)
    for layer in model.encoding.layers:
        orbits += layer.orbits if isinstance(layer, Pulse) else [term[0] for term in layer.terms]
    return {orbit.input for orbit in orbits if orbit.input}


def array(tensor: torch.Tensor) -> np.ndarray:
    """Return a copy in double precision. NumPy has no bfloat16."""
    return tensor.detach().cpu().double().numpy().copy()


def _numbers(tensor: torch.Tensor) -> np.ndarray:
    return tensor.numpy(force=True).astype(np.intp, copy=False)
