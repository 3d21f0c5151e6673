"""Other people's circuits: find their commuting layers, route those, and plug into Qiskit."""
