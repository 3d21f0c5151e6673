"""Formats whose nodes and edges are records with attributes: GraphML, GML and node-link JSON."""

import copy
import json
import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any
from xml.etree import ElementTree

import numpy as np

from qgraph_qiskit.graphs.graph import Graph
from qgraph_qiskit.graphs.readers.cells import column_key, node_labels
from qgraph_qiskit.graphs.readers.columns import node_columns
from qgraph_qiskit.graphs.readers.delimited import table_graphs
from qgraph_qiskit.graphs.readers.rules import Listing, build, split_weights
from qgraph_qiskit.graphs.readers.sources import Options, Source
from qgraph_qiskit.graphs.readers.tables import Table

Record = Mapping[str, Any]

_GRAPHML = "{http://graphml.graphdrawing.org/xmlns}"
_GML_NUMBER = re.compile(
    r'(?im)"[^"]*"|^\s*#.*|\b([a-z_]\w*\s+)([-+]?\d+(?=e[-+]?\d)|[-+]?(?:inf(?:inity)?|nan)\b)'
)


def read_graphml(source: Source, options: Options) -> Iterator[Graph]:
    """Yield each graph of a GraphML file."""
    from networkx import GraphMLReader, NetworkXError

    try:
        root = _plain_graphml(ElementTree.fromstring(source.data().lstrip()))
        reader = GraphMLReader(force_multigraph=True)
        keys = reader.find_graphml_keys(root)
        graphs = [reader.make_graph(own, *keys) for own in root.findall(f"{_GRAPHML}graph")]
    except (ElementTree.ParseError, NetworkXError, KeyError) as error:
        raise ValueError(f"This is not valid GraphML: {error}") from None
    for k, graph in enumerate(graphs):
        arcs = np.array([key.startswith("arc") for *_, key in graph.edges(keys=True)], bool)
        yield _from_networkx(graph, options, source.stem + f"[{k}]" * (len(graphs) > 1), arcs)


def _plain_graphml(root: ElementTree.Element) -> ElementTree.Element:
    """Respell what the format allows and networkx does not. An edge's id gives its direction."""
    own = root.tag.rpartition("}")[0]
    for element in root.iter():
        space, _, tag = element.tag.rpartition("}")
        element.tag = _GRAPHML + tag if space in (own, "") else element.tag
    root.extend(root.findall(f"*//{_GRAPHML}key"))
    for key in root.findall(f"{_GRAPHML}key"):
        key.attrib.setdefault("attr.name", key.get("id", ""))
        if key.get("for", "all") == "all":
            key.set("for", "edge")
            root.append(twin := copy.deepcopy(key))
            twin.attrib.update({"for": "node", "id": f"node {key.get('id')}"})
    typed = {
        key.get("id"): key
        for key in root.iter(f"{_GRAPHML}key")
        if key.get("attr.type", "string") != "string"
    }
    for holder in root.iter():
        for child in list(holder):
            if child.get("key") in typed or holder is typed.get(holder.get("id")):
                child.text = (child.text or "").strip()
                if not child.text:
                    holder.remove(child)
        if holder.tag == f"{_GRAPHML}node" and holder.find(f"{_GRAPHML}graph") is not None:
            holder.set("yfiles.foldertype", "group")
        for k, edge in enumerate(holder.findall(f"{_GRAPHML}edge")):
            said = edge.attrib.pop("directed", holder.get("edgedefault", "undirected"))
            arc = said.strip().lower() in ("1", "true", "directed")
            edge.set("id", f"{'arc' if arc else 'edge'} {id(holder)} {k}")
        if holder.tag == f"{_GRAPHML}graph":
            holder.set("edgedefault", "directed")
    return root


def read_gml(source: Source, options: Options) -> Iterator[Graph]:
    """Yield the graph of a GML file. Labels name the nodes if they tell them apart."""
    from networkx import NetworkXError, parse_gml

    # Published files repeat edges without declaring a multigraph, which networkx refuses.
    text = re.sub(r"(?m)(^|\s)graph\s*\[", r"\g<0> multigraph 1 ", source.text(), count=1)
    text = _GML_NUMBER.sub(_gml_number, text).encode("ascii", "xmlcharrefreplace").decode()
    try:
        graph = parse_gml(text, label=None)
    except (NetworkXError, AttributeError, TypeError) as error:
        raise ValueError(f"This is not valid GML: {error}") from None
    labels = [str(label) for _, label in graph.nodes(data="label") if label is not None]
    if named := len(set(labels)) == len(graph):
        for record in graph.nodes.values():
            del record["label"]
    yield _from_networkx(graph, options, source.stem, graph.is_directed(), labels * named)


def _gml_number(match: re.Match[str]) -> str:
    """networkx reads `1e-05` as 1 and a key `e`, and knows only the spellings INF and NAN."""
    if match[1] is None:
        return match[0]
    if match[2][-1].isdigit():
        return f"{match[0]}.0"
    return match[1] + ("NAN" if "a" in match[2].lower() else "INF")


def _from_networkx(
    graph: Any, options: Options, name: str, directed: Any, labels: Sequence[str] = ()
) -> Graph:
    node_default, edge_default = (graph.graph.get(f"{k}_default", {}) for k in ("node", "edge"))
    position = {node: k for k, node in enumerate(graph)}
    edges = list(graph.edges(data=True))
    pairs = np.array([(position[u], position[v]) for u, v, _ in edges], np.intp).reshape(-1, 2)
    listing = Listing(
        nodes=_names(labels or [str(node) for node in graph]),
        # In one orientation, edges listed both ways stay parallel edges.
        pairs=np.where(np.reshape(directed, (-1, 1)), pairs, np.sort(pairs)),
        directed=directed,
        node_attributes=[node_default | record for record in graph.nodes.values()],
        name=name,
        label=graph.graph.get("label"),
    )
    columns = _columns([edge_default | record for *_, record in edges])
    return _with_records(listing, columns, options)


def _names(texts: Sequence[str]) -> Sequence[Hashable]:
    labels = node_labels(texts)
    return labels if len(set(labels)) == len(labels) else texts


def _columns(records: Sequence[Record]) -> dict[str, Sequence[Any]]:
    """An absent attribute is None. A null one is empty, so that it cannot pass for a weight."""
    keys = dict.fromkeys(key for record in records for key in record)
    return {key: ["" if r.get(key, 0) is None else r.get(key) for r in records] for key in keys}


def _with_records(listing: Listing, columns: Mapping[str, Any], options: Options) -> Graph:
    def locate(k: int) -> str:
        source, target = (listing.nodes[position] for position in listing.pairs[k])
        return f"of the edge from {source!r} to {target!r}"

    split_weights(listing, columns, options, locate)
    listing.edge_attributes = {
        key: [None if value == "" else value for value in values]
        for key, values in listing.edge_attributes.items()
    }
    return build(listing, options)


def read_json(source: Source, options: Options) -> Iterator[Graph]:
    """Yield node-link graphs, or the graph of a matrix or of a list of edges.

    A file may hold a list of node-link graphs, or one on each line, which is read as a stream.
    """
    if re.match(rb"\s*\{.*\}\s*[\r\n]\s*\{", source.head) or source.suffix in (".jsonl", ".ndjson"):
        lines = (line for block in source.blocks() for line in block if line.strip())
        for k, line in enumerate(lines):
            document = _parse(line.decode(), f"Record {k + 1}")
            yield _node_link(document, options, f"{source.stem}[{k}]")
        return
    document = _parse(source.text(), "This")
    if not isinstance(document, list):
        yield _node_link(document, options, source.stem)
    elif document and all(isinstance(row, list) and row for row in document):
        yield from _json_table(document, options)
    elif document and all(isinstance(r, dict) and _get(r, "nodes") is None for r in document):
        columns = _columns(document)
        rows = [list(columns), *zip(*columns.values(), strict=True)]
        yield from _json_table(rows, options)
    else:
        for k, item in enumerate(document):
            yield _node_link(item, options, f"{source.stem}[{k}]")


def _parse(text: str, what: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise ValueError(f"{what} is not valid JSON: {error}.") from None


def _json_table(rows: Sequence[Sequence[Any]], options: Options) -> Iterator[Graph]:
    cells = ["" if cell is None else str(cell).strip() for row in rows for cell in row]
    return table_graphs(Table.of(cells, list(map(len, rows))), options)


def _key(record: Record, *names: str) -> str | None:
    keys = {column_key(key): key for key in record}
    return next((keys[name] for name in names if name in keys), None)


def _get(record: Record, *names: str) -> Any:
    key = _key(record, *names)
    return None if key is None else record[key]


def _node_link(document: Any, options: Options, name: str) -> Graph:
    nodes, links = (
        _get(document, *keys) if isinstance(document, dict) else None
        for keys in (["nodes", "vertices"], ["links", "edges"])
    )
    if not isinstance(nodes, list) or not isinstance(links, list):
        got = list(document)[:8] if isinstance(document, dict) else type(document).__name__
        raise ValueError(f"A node-link graph needs the lists 'nodes' and 'links', got {got}.")
    nodes = [node if isinstance(node, dict) else {"id": node} for node in nodes]
    columns = _columns([_link_record(link) for link in links])
    ends = [columns.pop(end) for end in node_columns(columns, options)] if links else [[], []]
    naming, labels, pairs = _resolve(nodes, ends)
    directed = _get(document, "directed")
    if str(directed).lower() not in ("none", "true", "false", "1", "0"):
        raise ValueError(f"'directed' must be true or false, got {directed!r}.")
    details = _get(document, "graph")
    details = document | (details if isinstance(details, dict) else {})
    listing = Listing(
        nodes=labels,
        pairs=pairs,
        directed=None if directed is None else str(directed).lower() in ("true", "1"),
        node_attributes=[{k: v for k, v in n.items() if k not in (naming, "index")} for n in nodes],
        name=str(details.get("name") or name),
        label=details.get("label"),
    )
    return _with_records(listing, columns, options)


def _link_record(link: Any) -> Record:
    """Lift nested attributes, such as graphology's, where a weight would go unseen."""
    if isinstance(link, list) and 2 <= len(link) <= 3:
        link = dict(zip(("source", "target", "weight"), link, strict=False))
        nested = link.pop("weight") if isinstance(link.get("weight"), dict) else {}
        return nested | link
    if not isinstance(link, dict):
        raise ValueError(f"A link must have a source and a target, got {link!r}.")
    holders = [key for key in ("attributes", "data", "properties") if type(link.get(key)) is dict]
    nested = {name: value for key in holders for name, value in link[key].items()}
    return nested | {key: value for key, value in link.items() if key not in holders}


def _spelled(value: Any) -> str:
    """One spelling for 1, 1.0 and "1", as a file may mix them."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return str(node_labels([str(value).strip()])[0])


def _resolve(
    nodes: Sequence[Record], ends: Sequence[Sequence[Any]]
) -> tuple[str | None, Sequence[Hashable], np.ndarray]:
    """Return the key that names the nodes, their labels, and the links' positions.

    Links refer to ids. As in D3, they may be positions instead if the nodes' names are text.
    """
    naming = _key({key: None for node in nodes for key in node}, "id", "key", "name", "label")
    values: list[Any] = [node.get(naming) for node in nodes] if naming else list(range(len(nodes)))
    names = [_spelled(value) for value in values]
    place = {name: k for k, name in enumerate(names) if values[k] not in (None, "")}
    used = [[_spelled(end) for end in side] for side in ends]
    is_id = column_key(naming) in ("id", "key")
    if len(place) < len(nodes):
        if is_id:
            k = next(k for k, name in enumerate(names) if place.get(name) != k)
            raise ValueError(f"Each node needs its own id, but node {k} has {values[k]!r}.")
        naming, place, values, names = None, {}, [], [str(k) for k in range(len(nodes))]
    by_position = bool(names) and not any(end in place for side in used for end in side)
    if (by_position and not (is_id and names[0].isdecimal())) or (
        not is_id and all(type(end) is int for side in ends for end in side)
    ):
        place = {str(k): k for k in range(len(nodes))}
    for side, raw in zip(used, ends, strict=True):
        for k, end in enumerate(side):
            if end not in place:
                raise ValueError(f"Link {k} names {raw[k]!r}, which is not among the nodes.")
    pairs = np.array([[place[end] for end in side] for side in used], np.intp).T
    if values and all(isinstance(v, list) and all(map(np.isscalar, v)) for v in values):
        return naming, [tuple(value) for value in values], pairs
    return naming, _names(names), pairs
