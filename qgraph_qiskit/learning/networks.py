"""A small graph network for node regression, with or without a quantum layer before it."""

from typing import Any

import numpy as np
import torch
from torch_geometric.data import Batch, Data
from torch_geometric.nn import SAGEConv

from qgraph_qiskit.graphs import as_graphs
from qgraph_qiskit.learning.geometric import QuantumGraphLayer


class NodeRegressor(torch.nn.Module):
    """Two rounds of message passing from `data.x`, and from a layer's node outputs if given."""

    def __init__(
        self, num_features: int, quantum: QuantumGraphLayer | None = None, width: int = 16
    ) -> None:
        super().__init__()
        self.quantum = quantum
        inputs = num_features + (0 if quantum is None else quantum.widths[1])
        self.scale = torch.nn.BatchNorm1d(inputs, momentum=0.5)
        self.rounds = torch.nn.ModuleList([SAGEConv(inputs, width), SAGEConv(width, width)])
        self.head = torch.nn.Linear(width, 1)

    def forward(self, data: Any) -> torch.Tensor:
        """Return a value for each node."""
        x = data.x if self.quantum is None else torch.cat([data.x, self.quantum(data).node], dim=1)
        x = self.scale(x)
        for layer in self.rounds:
            x = torch.nn.functional.silu(layer(x, data.edge_index))
        return self.head(x)[:, 0]


def triangle_batch(graphs: Any) -> Batch:
    """Return simple graphs as one batch, with `x` constant and `y` the triangles at each node."""
    items = []
    for graph in as_graphs(graphs):
        triangles = np.linalg.matrix_power(graph.adjacency, 3).diagonal() / 2
        items.append(
            Data(
                x=torch.ones(graph.num_nodes, 1),
                edge_index=torch.tensor(graph.tensor("x").indices.T),
                y=torch.tensor(triangles, dtype=torch.get_default_dtype()),
            )
        )
    return Batch.from_data_list(items)


def train(network: torch.nn.Module, batch: Batch, epochs: int) -> list[float]:
    """Minimise the squared error by Adam, return it by epoch, and end in eval mode."""
    optimizer = torch.optim.Adam(network.train().parameters(), lr=0.02)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs)
    losses = []
    for _ in range(epochs):
        optimizer.zero_grad()
        loss = torch.nn.functional.mse_loss(network(batch), batch.y)
        loss.backward()
        optimizer.step()
        schedule.step()
        losses.append(loss.item())
    network.eval()
    return losses
