"""Graphs to try things on: seeded random families, hard pairs, and real social networks."""

import itertools
import math
from collections.abc import Callable

import networkx as nx
import numpy as np

from qgraph_qiskit._util.checks import whole_number
from qgraph_qiskit.graphs.convert import check_num_nodes
from qgraph_qiskit.graphs.graph import Graph

Seed = int | np.random.Generator | np.random.SeedSequence | None

_MAX_DRAWS = 10_000


def random_tree(num_nodes: int, *, seed: Seed = None) -> Graph:
    """Draw uniformly from the labelled trees. Pass one generator as `seed` to draw many.

    Example:
        >>> random_tree(8, seed=1).num_edges
        7
    """
    check_num_nodes(num_nodes)
    tree = nx.random_labeled_tree(num_nodes, seed=_integer(seed))
    return _numbered(tree, f"tree({num_nodes})")


def random_graph(num_nodes: int, probability: float = 0.3, *, seed: Seed = None) -> Graph:
    """Draw from G(n, p), in which every edge is present independently."""
    return _numbered(_gnp(num_nodes, probability, seed), f"G({num_nodes}, {probability})")


def random_cyclic_graph(num_nodes: int, probability: float = 0.3, *, seed: Seed = None) -> Graph:
    """Draw from G(n, p) until the graph has a cycle. It need not be connected."""
    rng = np.random.default_rng(seed)
    for _ in range(_MAX_DRAWS if num_nodes >= 3 and probability else 0):
        graph = _gnp(num_nodes, probability, rng)
        if not nx.is_forest(graph):
            return _numbered(graph, f"cyclic G({num_nodes}, {probability})")
    raise ValueError(
        f"G({num_nodes}, {probability}) hardly ever has a cycle. Raise num_nodes or probability."
    )


def random_sparse_graph(num_nodes: int, extra: int, *, seed: Seed = None) -> Graph:
    """Draw a tree, and add `extra` edges at random: a connected graph with so many cycles.

    Example:
        >>> random_sparse_graph(8, 2, seed=1).num_edges
        9
    """
    check_num_nodes(num_nodes)
    rng = np.random.default_rng(seed)
    graph = nx.random_labeled_tree(num_nodes, seed=_integer(rng))
    edges = num_nodes - 1 + whole_number("extra", extra, 0, math.comb(num_nodes - 1, 2))
    while graph.number_of_edges() < edges:
        graph.add_edge(*rng.choice(num_nodes, 2, replace=False).tolist())
    return _numbered(graph, f"tree({num_nodes}) + {extra}")


def random_regular_graph(num_nodes: int, degree: int = 3, *, seed: Seed = None) -> Graph:
    """Draw a graph whose nodes all have `degree` neighbours. It need not be connected."""
    check_num_nodes(num_nodes)
    if not 0 <= degree < num_nodes or num_nodes * degree % 2:
        raise ValueError(
            "A regular graph needs 0 <= degree < num_nodes and an even num_nodes * degree, "
            f"got num_nodes={num_nodes} and degree={degree}."
        )
    # Random pairing rarely succeeds for a dense graph, but does for its complement.
    sparse = min(degree, num_nodes - 1 - degree)
    graph = nx.random_regular_graph(sparse, num_nodes, seed=_integer(seed))
    graph = graph if sparse == degree else nx.complement(graph)
    return _numbered(graph, f"{degree}-regular({num_nodes})")


def shrikhande() -> Graph:
    """Return the Shrikhande graph: strongly regular (16, 6, 2, 2), like `rook(4)`."""
    steps = {(0, 1), (0, 3), (1, 0), (3, 0), (1, 1), (3, 3)}
    return _on_torus(4, lambda down, across: (down, across) in steps, "Shrikhande")


def rook(size: int = 4) -> Graph:
    """Return the graph of a rook's moves on a `size` by `size` board."""
    return _on_torus(size, lambda down, across: not (down and across), f"rook({size})")


def miyazaki_pair() -> tuple[Graph, Graph]:
    """Return two non-isomorphic cubic graphs on 20 nodes with equal spectra and cut counts.

    After T. Miyazaki, "The complexity of McKay's canonical labeling algorithm" (1997): two Fürer
    gadgets, each with two of its ports joined, whose third ports meet straight or crossed.
    """
    middles = [bits for bits in itertools.product((0, 1), repeat=3) if sum(bits) % 2 == 0]
    # Nodes 0-3 of a gadget are its middle, and node 4 + 2 * port + bit is one end of a port.
    gadget = [(m, 4 + 2 * port + bits[port]) for m, bits in enumerate(middles) for port in range(3)]
    gadget += [(4, 6), (5, 7)]
    shared = gadget + [(u + 10, v + 10) for u, v in gadget]
    return (
        Graph.from_arcs(20, [*shared, (8, 18), (9, 19)], directed=False, name="Miyazaki straight"),
        Graph.from_arcs(20, [*shared, (8, 19), (9, 18)], directed=False, name="Miyazaki crossed"),
    )


def real_graphs() -> list[Graph]:
    """Return the social networks that networkx ships, smallest first.

    They have 15 to 77 nodes. Two are the halves into which the karate club split.
    """
    club = Graph(nx.karate_club_graph(), name="Karate club")
    return [
        Graph(nx.florentine_families_graph(), name="Florentine families"),
        *(
            Graph(club.subgraph(club.tensor(f"club={side}").indices[:, 0]), name=name)
            for side, name in (("Mr.%20Hi", "Karate instructor"), ("Officer", "Karate officer"))
        ),
        Graph(nx.davis_southern_women_graph(), name="Davis southern women"),
        club,
        Graph(nx.les_miserables_graph(), name="Les Miserables"),
    ]


def _integer(seed: Seed) -> int:
    return int(np.random.default_rng(seed).integers(2**63))


def _gnp(num_nodes: int, probability: float, seed: Seed) -> nx.Graph:
    check_num_nodes(num_nodes)
    if not 0 <= probability <= 1:
        raise ValueError(f"probability must lie in [0, 1], got {probability}.")
    return nx.fast_gnp_random_graph(num_nodes, probability, seed=_integer(seed))


def _numbered(graph: nx.Graph, name: str) -> Graph:
    return Graph.from_arcs(len(graph), list(graph.edges), directed=False, name=name)


def _on_torus(size: int, joined: Callable[[int, int], bool], name: str) -> Graph:
    """Join two cells of a square board according to the step between them."""
    size = whole_number("size", size, 1)
    edges = [
        (u, v)
        for u, v in itertools.combinations(range(size * size), 2)
        if joined((v // size - u // size) % size, (v - u) % size)
    ]
    return Graph.from_arcs(size * size, edges, directed=False, name=name)
