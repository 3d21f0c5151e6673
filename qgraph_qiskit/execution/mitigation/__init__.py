"""Mitigations. A line here gives one its option, `mitigate_<name>`; they apply in this order."""

from qgraph_qiskit.execution.mitigation.base import Mitigation
from qgraph_qiskit.execution.mitigation.gates import GateNoiseRemoval
from qgraph_qiskit.execution.mitigation.readout import ReadoutCorrection

MITIGATIONS: dict[str, type[Mitigation]] = {
    "readout": ReadoutCorrection,
    "gates": GateNoiseRemoval,
}
