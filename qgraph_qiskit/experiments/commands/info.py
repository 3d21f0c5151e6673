"""What a file's graphs look like once read, to check before shots are spent on them."""

from typing import Any

from qgraph_qiskit.experiments.framework.config import DataConfig, Experiment
from qgraph_qiskit.export import Report, format_table, printable

_COLUMNS = ("graph", "name", "label", "num_nodes", "num_edges", "directed", "total_weight")


class Config(Experiment):
    """Only the graphs to describe."""

    data: DataConfig = DataConfig()


def run(config: Config) -> Report:
    """Tabulate each graph. `total_weight` counts an undirected edge once."""
    table: dict[str, list[Any]] = {name: [] for name in _COLUMNS}
    channels: dict[str, int] = {}
    for position, graph in config.data.numbered():
        arcs = graph.tensor("x")
        counted = graph.directed | (arcs.indices[:, 0] <= arcs.indices[:, 1])
        sizes = graph.num_nodes, graph.num_edges, graph.directed, float(arcs.values @ counted)
        row = position, graph.name, graph.label, *sizes
        for column, value in zip(table.values(), row, strict=True):
            column.append(value)
        channels |= graph.channels
    count, nodes = len(table["graph"]), table["num_nodes"]
    lines = [format_table(table, max_rows=10)]
    if count > 1:
        lines.append(
            f"\n{count:,} graphs of {min(nodes)} to {max(nodes)} nodes; "
            f"{sum(nodes):,} nodes and {sum(table['num_edges']):,} edges in all."
        )
    for order, kind in ((1, "Node"), (2, "Edge")):
        if names := sorted(name for name in channels if channels[name] == order):
            more = f" and {len(names) - 12:,} more" * (len(names) > 12)
            lines.append(printable(f"{kind} features: {', '.join(names[:12])}{more}"))
    return Report({"graphs": table}, summary="\n".join(lines))
