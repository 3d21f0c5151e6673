"""An epoch of two `SAGEConv` layers on 40 graphs, with a trained quantum layer and without.

The target is at most 3 times the plain network's time. The last rows time the positional encoding.
`python -m benchmarks.hybrid` instead classifies circular skip-link graphs from each positional
encoding, as it comes.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import networkx as nx
import numpy as np
import torch
from sklearn.model_selection import StratifiedKFold
from torch_geometric.data import Batch
from torch_geometric.nn import GIN, global_mean_pool
from torch_geometric.transforms import AddRandomWalkPE

from benchmarks.harness import Row, best_time
from qgraph_qiskit.graphs.families import random_regular_graph
from qgraph_qiskit.learning import AddQuantumPE, QuantumGraphLayer, to_data
from qgraph_qiskit.learning.networks import NodeRegressor, train, triangle_batch

SKIPS = (2, 3, 4, 5, 6, 9, 11, 12, 13, 16)


def rows(quick: bool) -> Iterator[Row]:
    rng, epochs = np.random.default_rng(0), 20
    for sizes in [[10, 12, 14, 16]] + [[100]] * (not quick):
        batch = triangle_batch(random_regular_graph(n, 4, seed=rng) for n in (sizes * 40)[:40])
        layers = {
            "plain": None,
            "one node output": QuantumGraphLayer(observables="x[i,j] Z[i] Z[j] -> i"),
            "default outputs": QuantumGraphLayer(),
        }
        times = {
            name: best_time(partial(train, NodeRegressor(1, layer), batch, epochs)) / epochs
            for name, layer in layers.items()
        }
        for name in list(layers)[1:]:
            case = f"Epoch, {batch.num_nodes} nodes, {name}"
            yield Row(case, times[name], "the plain network", times["plain"], 1 / 3)
    families = {
        "200 trees of 30 nodes": [nx.random_labeled_tree(30, seed=k) for k in range(200)],
        "200 graphs G(20, 0.5)": [nx.gnp_random_graph(20, 0.5, seed=k) for k in range(200)],
        "a small world of 2,000 nodes": [nx.watts_strogatz_graph(2000, 6, 0.1, seed=0)],
    }
    for name, graphs in families.items():
        items = to_data(graphs)
        ours, theirs = (
            best_time(lambda add=add, items=items: list(map(add, items)))
            for add in (AddQuantumPE(20), AddRandomWalkPE(20))
        )
        yield Row(f"`AddQuantumPE`, {name}", ours, "`AddRandomWalkPE`", theirs)


def skip_link_accuracy(transform: Any, epochs: int = 100) -> float:
    """Return a two-layer GIN's mean over 5 folds, on 15 relabellings of each of the 10 graphs."""
    rng, classes = np.random.default_rng(0), np.repeat(np.arange(len(SKIPS)), 15)
    rings = [nx.circulant_graph(41, [1, SKIPS[k]]) for k in classes]
    items = [transform(to_data(nx.to_numpy_array(g, rng.permutation(41)))) for g in rings]
    scores, y = [], torch.tensor(classes)
    for split in StratifiedKFold(5).split(classes, classes):
        torch.manual_seed(0)
        known, fresh = (Batch.from_data_list([items[k] for k in part]) for part in split)
        network = GIN(known.pe.shape[1], 32, 2, len(SKIPS), norm="batch_norm")
        optimizer = torch.optim.Adam(network.parameters(), lr=0.01)
        for _ in range(epochs):
            optimizer.zero_grad()
            outputs = global_mean_pool(network(known.pe, known.edge_index), known.batch)
            torch.nn.functional.cross_entropy(outputs, y[split[0]]).backward()
            optimizer.step()
        outputs = global_mean_pool(network.eval()(fresh.pe, fresh.edge_index), fresh.batch)
        scores.append((outputs.argmax(dim=1) == y[split[1]]).float().mean().item())
    return float(np.mean(scores))


if __name__ == "__main__":
    for encoder in (AddQuantumPE(20, "pe"), AddRandomWalkPE(20, "pe")):
        print(f"{encoder}: {skip_link_accuracy(encoder):.1%}")
