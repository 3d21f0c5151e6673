"""Born machines for weighted bipartite graphs, and link prediction.

After Widdows et al., arXiv:2206.02171, section 4.
"""

from qgraph_qiskit.born.ansatz import Ansatz
from qgraph_qiskit.born.distribution import JointDistribution
from qgraph_qiskit.born.links import Recovery, propose_links, recovery, split_links
from qgraph_qiskit.born.machine import BornMachine
from qgraph_qiskit.born.predictors import (
    equivariant_scores,
    path_scores,
    shared_link_scores,
    trace_scores,
)
from qgraph_qiskit.born.subgraphs import grow_subgraph
from qgraph_qiskit.born.training import fit
from qgraph_qiskit.born.trials import Trial, draw_trials, tune

__all__ = [
    "Ansatz",
    "BornMachine",
    "JointDistribution",
    "Recovery",
    "Trial",
    "draw_trials",
    "equivariant_scores",
    "fit",
    "grow_subgraph",
    "path_scores",
    "propose_links",
    "recovery",
    "shared_link_scores",
    "split_links",
    "trace_scores",
    "tune",
]
