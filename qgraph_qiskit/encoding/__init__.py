"""Encodings of graphs into quantum states, their product formulas and their circuits."""

from qgraph_qiskit.encoding.circuits import program_circuit
from qgraph_qiskit.encoding.encoding import Encoding
from qgraph_qiskit.encoding.evolution import Evolution
from qgraph_qiskit.encoding.formulas import product_formula
from qgraph_qiskit.encoding.library import ISING, extended_qaoa, graph_state, qaoa, skolik
from qgraph_qiskit.encoding.program import AXES, Angle, Exponential, Operation, Program, Rotation
from qgraph_qiskit.encoding.pulse import Pulse
from qgraph_qiskit.encoding.states import InitialState, dicke

__all__ = [
    "AXES",
    "ISING",
    "Angle",
    "Encoding",
    "Evolution",
    "Exponential",
    "InitialState",
    "Operation",
    "Program",
    "Pulse",
    "Rotation",
    "dicke",
    "extended_qaoa",
    "graph_state",
    "product_formula",
    "program_circuit",
    "qaoa",
    "skolik",
]
