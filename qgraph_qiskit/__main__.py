"""`python -m qgraph_qiskit` is the `qgraph` command."""

from qgraph_qiskit.cli import main

if __name__ == "__main__":
    main()
