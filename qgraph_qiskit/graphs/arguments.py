"""Taking whatever a caller passes as one graph or as many."""

import difflib
from collections.abc import Iterable, Iterator
from typing import Any

from qgraph_qiskit.graphs.convert import is_one_graph, members
from qgraph_qiskit.graphs.graph import Graph


def as_graph(data: Any) -> Graph:
    """Return `data` as a `Graph`, converting it only if it is not one."""
    return data if isinstance(data, Graph) else _converted(data, "The graph")


def iter_graphs(graphs: Any) -> Iterator[Graph]:
    """Convert graphs one by one; an error names the position. A lone graph is a list of one."""
    for position, data in enumerate([graphs] if is_graph(graphs) else members(graphs)):
        yield data if isinstance(data, Graph) else _converted(data, f"graph {position}")


def as_graphs(graphs: Any) -> list[Graph]:
    """Convert every graph now, so that a bad one is found before any work starts."""
    return list(iter_graphs(graphs))


def is_graph(data: Any) -> bool:
    """Return whether `data` is one graph, as opposed to a collection of graphs."""
    return isinstance(data, Graph) or is_one_graph(data)


def check_categories(inputs: Iterable[str | None], graphs: Iterable[Graph]) -> None:
    """Refuse a category among the names of `inputs` that none of a call's graphs knows.

    It would read zero throughout, and is most likely misspelt. Graphs are taken only until every
    category has been seen.
    """
    missing, seen = {name for name in inputs if name and "=" in name}, set[str]()
    for graph in graphs if missing else ():
        if not (missing := {name for name in missing if not graph.knows(name)}):
            return
        seen.update(graph.channels)
    # A feature that no graph has is another error, and reads zero on graphs without edges.
    bases = {channel.partition("=")[0] for channel in seen if "=" in channel}
    for name in sorted(name for name in missing if name.partition("=")[0] in bases):
        raise ValueError(
            f"No graph of this call has the category {name!r}; the nearest are "
            f"{', '.join(difflib.get_close_matches(name, seen, 8, 0))}. To read it as zero, pass "
            f"graph.with_categories([{name!r}])."
        )


def _converted(data: Any, where: str) -> Graph:
    try:
        return Graph(data)
    except (TypeError, ValueError) as error:
        name = getattr(data, "name", None)
        named = f" ({name!r})" if isinstance(name, str) and name else ""
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{where}{named} is not valid. {error}") from None
