"""What shots from a device are worth, and correcting them by shots whose true values are known."""

from qgraph_qiskit.diagnosis.auditing import Audit, audit
from qgraph_qiskit.diagnosis.blame import Suspect
from qgraph_qiskit.diagnosis.references import correct

__all__ = ["Audit", "Suspect", "audit", "correct"]
