import pytest

from qgraph_qiskit import read_graphs


@pytest.fixture
def read(tmp_path):
    """Save text or bytes as a file, and return its only graph."""

    def read(content, name="graph.txt", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        (graph,) = read_graphs(path, **options)
        return graph

    return read


@pytest.fixture
def arcs():
    """Return a graph's weights by pair of node labels."""

    def arcs(graph):
        tensor = graph.tensor("x")
        pairs = [(graph.nodes[i], graph.nodes[j]) for i, j in tensor.indices]
        return dict(zip(pairs, tensor.values.tolist(), strict=True))

    return arcs
