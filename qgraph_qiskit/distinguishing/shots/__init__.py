"""Telling two graphs apart from shots, and what that costs."""

from qgraph_qiskit.distinguishing.shots.comparison import (
    Comparison,
    compare,
    compare_shots,
    plan_comparison,
    sample_blocks,
)
from qgraph_qiskit.distinguishing.shots.planning import ShotCost, best_angles, shots_needed

__all__ = [
    "Comparison",
    "ShotCost",
    "best_angles",
    "compare",
    "compare_shots",
    "plan_comparison",
    "sample_blocks",
    "shots_needed",
]
