"""Reading graphs from the files that people have. `rules` holds what all formats share."""

from qgraph_qiskit.graphs.readers.reading import FORMATS, read_graphs, stream_graphs

__all__ = ["FORMATS", "read_graphs", "stream_graphs"]
