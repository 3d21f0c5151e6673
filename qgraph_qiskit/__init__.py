"""Permutation-equivariant quantum models of graphs, on Qiskit.

Every name loads its part on first use, so importing the package is nearly free.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_PARTS = {
    "graphs": ["Graph"],
    "graphs.readers": ["read_graphs", "stream_graphs"],
    "symmetry": ["Orbit", "basis", "dimension", "twirl"],
    "encoding": [
        "Encoding",
        "Evolution",
        "Pulse",
        "dicke",
        "qaoa",
        "extended_qaoa",
        "graph_state",
        "skolik",
    ],
    "encoding.recognition": ["from_qiskit"],
    "measurement": ["Shots", "Estimates", "estimate"],
    "simulation": ["exact", "exact_cost"],
    "simulation.single": ["approximate"],
    "hardware": ["compile_circuit", "pass_manager"],
    "execution": ["sample", "plan", "submit", "open_run", "rehearsal", "forecast"],
    "model": ["Model"],
    "optimization": ["optimize"],
    "diagnosis": ["audit"],
    "learning": [
        "QuantumGraphFeatures",
        "QuantumGraphClassifier",
        "QuantumGraphRegressor",
        "QuantumNodeFeatures",
        "QuantumKernelClassifier",
        "QuantumKernelRegressor",
    ],
    "distinguishing": ["distinguish"],
}
_HOMES = {name: part for part, names in _PARTS.items() for name in names}
_SUBPACKAGES = {"born", "experiments", "export", "plots", "testing"} | {
    part for part in _PARTS if "." not in part
}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*_HOMES, *_SUBPACKAGES, "__version__"})
