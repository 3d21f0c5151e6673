"""Exact values of deep circuits on sparse graphs, from a network of histories."""

from qgraph_qiskit.simulation.network.circuit import Links, lower
from qgraph_qiskit.simulation.network.engine import SCOPE, cost, prepare
from qgraph_qiskit.simulation.network.gates import Gates
from qgraph_qiskit.simulation.network.means import Means
from qgraph_qiskit.simulation.network.union import evaluate_many

__all__ = ["SCOPE", "Gates", "Links", "Means", "cost", "evaluate_many", "lower", "prepare"]
