"""The order in which to contract a network of one index a node and one tensor a node or edge.

A sliced node takes its states one after another, so that its edges keep only their other index
and the largest tensors shrink fourfold. Sets of indices are bit masks.
Tensors are numbered nodes first, then edges, then results.
"""

import heapq
import itertools
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

# No order is sought in which a node has more neighbours than this when its turn comes.
MAX_WIDTH = 15
# The parity falls exponentially with the size, and beyond this would underflow at most angles.
MAX_NODES = 2000
# Rough seconds: for one step, for one entry moved, for one multiplication, and to plan one edge.
_STEP, _ENTRY, _PRODUCT, _PLANNING = 2e-5, 2e-9, 1e-10, 5e-5
_MOST_TRIES = 24
# Nodes are sliced until one slice takes no more than this.
_SLICE_BYTES = 2**27


@dataclass(frozen=True)
class Order:
    """A way to contract the network.

    Attributes:
        steps: Two tensors to multiply, and the indices that their product keeps.
        seconds: The estimated time of one slice.
        size: The bytes of all results, which a gradient keeps, and of the largest step's copies.
        sliced: The sliced nodes.
    """

    steps: list[tuple[int, int, frozenset[int]]]
    seconds: float
    size: int
    sliced: tuple[int, ...] = ()


def find_order(num_nodes: int, edges: Sequence[Sequence[int]]) -> Order | None:
    """Try randomised greedy orders while that is much cheaper than the contraction itself."""
    if num_nodes > MAX_NODES or len(edges) > MAX_WIDTH * num_nodes:
        return None
    best, best_nodes = None, []
    for attempt in range(_MOST_TRIES):
        if (nodes := _elimination(num_nodes, edges, random.Random(attempt))) is not None:
            order = _pairwise(nodes, edges)
            if best is None or order.seconds < best.seconds:
                best, best_nodes = order, nodes
        if (attempt + 1) * _PLANNING * len(edges) >= (best.seconds / 4 if best else 0.03):
            break
    while best and best.size > _SLICE_BYTES:
        shares = [0] * num_nodes
        for *_, kept in best.steps:
            for index in kept:
                shares[index] += 4 ** len(kept)
        sliced = (*best.sliced, shares.index(max(shares)))
        best = replace(_pairwise(best_nodes, [cut(e, sliced)[1] for e in edges]), sliced=sliced)
    return best


def cut(edge: Sequence[int], sliced: Sequence[int]) -> tuple[int | None, tuple[int, ...]]:
    """Return the sliced end whose state an edge's tensor takes, if any, and the indices left."""
    for node in sliced:
        if node in edge:
            return node, tuple(end for end in edge if end != node)
    return None, tuple(edge)


def _members(mask: int) -> Iterator[int]:
    while mask:
        yield (mask & -mask).bit_length() - 1
        mask &= mask - 1


def _elimination(
    num_nodes: int, edges: Sequence[Sequence[int]], rng: random.Random
) -> list[int] | None:
    """Remove nodes one by one, each time one that joins few pairs of its neighbours anew."""
    adjacent = [0] * num_nodes
    for a, b in edges:
        adjacent[a] |= 1 << b
        adjacent[b] |= 1 << a
    noise = [1 + rng.random() / 2 for _ in adjacent]

    def score(node: int) -> float:
        around = adjacent[node]
        if around.bit_count() > MAX_WIDTH:
            return float("inf")
        return noise[node] * sum((around & ~adjacent[u]).bit_count() - 1 for u in _members(around))

    scores = {node: score(node) for node in range(num_nodes)}
    heap, nodes = sorted((value, node) for node, value in scores.items()), []
    while scores:
        value, node = heapq.heappop(heap)
        if scores.get(node) != value:
            continue
        if value == float("inf"):
            return None
        del scores[node]
        nodes.append(node)
        touched = around = adjacent[node]
        for other in _members(around):
            joined = (adjacent[other] | around) & ~(1 << other | 1 << node)
            touched |= joined if joined & ~adjacent[other] else 0
            adjacent[other] = joined
        for other in _members(touched):
            scores[other] = score(other)
            heapq.heappush(heap, (scores[other], other))
    return nodes


def _pairwise(nodes: list[int], edges: Sequence[Sequence[int]]) -> Order:
    """Merge each node's tensors two at a time, and sum an index as soon as no other has it."""
    masks = [1 << node for node in range(len(nodes))] + [sum(1 << i for i in e) for e in edges]
    holders: list[set[int]] = [set() for _ in nodes]
    for name, mask in enumerate(masks):
        for index in _members(mask):
            holders[index].add(name)
    steps, seconds, sizes = [], 0.0, [1]

    def merge(first: int, second: int) -> int:
        nonlocal seconds
        union = masks[first] | masks[second]
        for index in _members(union):
            holders[index] -= {first, second}
        kept = frozenset(index for index in _members(union) if holders[index])
        for index in kept:
            holders[index].add(len(masks))
        masks.append(sum(1 << index for index in kept))
        moved = sum(4 ** masks[name].bit_count() for name in (first, second, -1))
        seconds += _STEP + _ENTRY * moved + _PRODUCT * 4 ** union.bit_count()
        steps.append((first, second, kept))
        sizes.append(4 ** len(kept))
        return len(masks) - 1

    def growth(pair: tuple[int, int]) -> tuple[int, int]:
        first, second = (masks[name] for name in pair)
        return (first | second).bit_count(), max(first.bit_count(), second.bit_count())

    for node in nodes:
        while len(holders[node]) > 1:
            smallest = heapq.nsmallest(8, sorted(holders[node]), lambda k: masks[k].bit_count())
            merge(*min(itertools.combinations(smallest, 2), key=growth))
    # What is left is one tensor for each connected component.
    used = {name for step in steps for name in step[:2]}
    total, *others = (name for name in range(len(masks)) if name not in used)
    for name in others:
        total = merge(total, name)
    return Order(steps, seconds, 16 * (sum(sizes) + 2 * max(sizes)))
