"""Telling graphs apart by a model's values, exactly or from shots."""

from qgraph_qiskit.distinguishing.result import Distinction, Stage, Witness
from qgraph_qiskit.distinguishing.search import distinguish
from qgraph_qiskit.distinguishing.shots import (
    Comparison,
    ShotCost,
    best_angles,
    compare,
    compare_shots,
    sample_blocks,
    shots_needed,
)

__all__ = [
    "Comparison",
    "Distinction",
    "ShotCost",
    "Stage",
    "Witness",
    "best_angles",
    "compare",
    "compare_shots",
    "distinguish",
    "sample_blocks",
    "shots_needed",
]
