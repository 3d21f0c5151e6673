"""QAOA's everyday jobs: good angles before a run, and cuts or energies from its shots."""

from qgraph_qiskit.optimization.angles import Optimized, optimize
from qgraph_qiskit.optimization.solutions import Solutions, cuts, energies

__all__ = ["Optimized", "Solutions", "cuts", "energies", "optimize"]
