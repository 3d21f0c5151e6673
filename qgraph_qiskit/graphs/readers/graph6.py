"""nauty's graph6, digraph6 and sparse6, decoded a block of lines at a time."""

import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from qgraph_qiskit.graphs.convert import Parts, both_ways, check_num_nodes
from qgraph_qiskit.graphs.features import Feature
from qgraph_qiskit.graphs.graph import Graph
from qgraph_qiskit.graphs.readers.rules import Listing, build, merge
from qgraph_qiskit.graphs.readers.sources import Options, Source, tell

_BANNER = re.compile(rb"^>>(di)?(graph|sparse)6<<")
_START = re.compile(rb"([:&]?)(?:~~([?-~]{6})|~([?-~]{3})|([?-}]))")


def read_graph6(source: Source, options: Options) -> Iterator[Graph]:
    """Yield one graph for each line."""
    count = lines_before = 0
    tell("graph6; no weights; undirected" + " but for digraph6" * (b"&" in source.head))
    for block in source.blocks():
        lines = [_BANNER.sub(b"", t) if t[:1] == b">" else t for t in map(bytes.strip, block)]
        try:
            decoded = _decode([line for line in lines if line])
        except ValueError:
            _raise_first_fault(lines, lines_before)
            raise
        for nodes, arcs in decoded:
            name = f"{source.stem}[{count}]"
            count += 1
            if options.directed is False:
                yield build(Listing(nodes=nodes, pairs=arcs.indices, name=name), options)
            else:
                yield Graph(Parts(nodes, arcs, {}, name))
        lines_before += len(block)


def _raise_first_fault(lines: list[bytes], lines_before: int) -> None:
    for number, line in enumerate(lines, lines_before + 1):
        try:
            _decode([line] if line else [])
        except ValueError as error:
            raise ValueError(f"Line {number} is not a graph6 or sparse6 graph. {error}") from None


def _decode(lines: list[bytes]) -> list[tuple[range, Feature]]:
    """Decode together the lines whose graphs have the same size, and restore the order."""
    groups = defaultdict(list)
    for position, line in enumerate(lines):
        groups[len(line), line[:9] if line[0] in b"~:&" else line[0]].append(position)
    decoded: list[tuple[range, Feature]] = [None] * len(lines)  # type: ignore[list-item]
    for positions in groups.values():
        kind, num_nodes, bits = _unpack([lines[position] for position in positions])
        if kind == b":":
            features = [_sparse(row, num_nodes) for row in bits]
        else:
            features = _dense(bits, num_nodes, directed=kind == b"&")
        nodes = range(num_nodes)
        for position, arcs in zip(positions, features, strict=True):
            decoded[position] = nodes, arcs
    return decoded


def _unpack(lines: list[bytes]) -> tuple[bytes, int, np.ndarray]:
    """Return the prefix, node count and bits of lines that start alike and are equally long."""
    start = _START.match(lines[0])
    codes = np.frombuffer(b"".join(lines), np.uint8).reshape(len(lines), -1) - np.uint8(63)
    if start is None or (codes[:, start.end() :] > 63).any():
        raise ValueError(f"Only the characters ? to ~ may occur, got {lines[0][:40]!r}.")
    digits = start[2] or start[3] or start[4]
    num_nodes = sum((code - 63) << 6 * k for k, code in enumerate(reversed(digits)))
    check_num_nodes(num_nodes)
    bits = np.unpackbits(codes[:, start.end() :, None] << np.uint8(2), axis=2, count=6)
    return start[1], num_nodes, bits.reshape(len(lines), -1)


def _dense(bits: np.ndarray, n: int, *, directed: bool) -> list[Feature]:
    size = n * n if directed else n * (n - 1) // 2
    if bits.shape[1] // 6 != (needed := -(-size // 6)):
        raise ValueError(f"{n} nodes take {needed} more characters, got {bits.shape[1] // 6}.")
    graphs, cells = np.divmod(np.flatnonzero(bits[:, :size].view(bool)), size or 1)
    offsets = graphs * (n * n)
    if not directed:
        # The bits run down the columns of the upper triangle; column j starts at j(j-1)/2.
        column = ((1 + np.sqrt(8 * cells + 1)) / 2).astype(np.intp)
        row = cells - column * (column - 1) // 2
        keys = np.concatenate([offsets + row * n + column, offsets + column * n + row])
        keys.sort()
    else:
        keys = offsets + cells
    indices = np.column_stack(np.divmod(keys % (n * n), n))
    bounds = keys.searchsorted(np.arange(len(bits) + 1) * (n * n))
    ones = np.ones(np.diff(bounds).max())
    spans = zip(bounds[:-1].tolist(), bounds[1:].tolist(), strict=True)
    # Copies, so that one graph kept from a stream does not keep its whole block alive.
    return [Feature(indices[start:end].copy(), ones[: end - start]) for start, end in spans]


def _sparse(bits: np.ndarray, n: int) -> Feature:
    """Each record (b, x) adds b to the current node, then jumps up to x or joins it to x."""
    width = max(1, (n - 1).bit_length()) + 1
    records = bits[: len(bits) - len(bits) % width].reshape(-1, width).astype(np.intp)
    steps, other = records[:, 0].cumsum(), records[:, 1:] @ (1 << np.arange(width - 1)[::-1])
    jumps = np.maximum.accumulate(np.concatenate([[0], other - steps]))
    current = steps + jumps[:-1]
    pairs = np.column_stack([other, current])[(other <= current) & (current < n)]
    return merge(both_ways(pairs, pairs[:, 0])[0], None)
