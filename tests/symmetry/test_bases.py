import functools
import itertools

import numpy as np
import pytest

import qgraph_qiskit as qg

ROWS = {  # input order, output order, letters, greatest weight
    "M1": (0, 0, "Z", 9),
    "M2": (2, 0, "Z", 9),
    "M3": (0, 1, "Z", 9),
    "E1": (0, 0, "XYZ", 2),
    "E2": (2, 0, "XYZ", 2),
}


def twirled_supports(n, input_order, output_order, letters, weight, undirected=False, loops=True):
    """Twirl each elementary map over all n! permutations: it becomes uniform on its support."""
    seen, supports = set(), set()
    for source, entry, label in itertools.product(
        itertools.product(range(n), repeat=input_order),
        itertools.product(range(n), repeat=output_order),
        itertools.product("I" + letters, repeat=n),
    ):
        if n - label.count("I") > weight or (not loops and len(set(source)) < input_order):
            continue
        if (undirected and list(source) != sorted(source)) or (source, entry, label) in seen:
            continue
        support = frozenset(
            (
                (sorted_tuple if undirected else tuple)(order.index(i) for i in source),
                tuple(order.index(i) for i in entry),
                tuple(label[i] for i in order),
            )
            for order in itertools.permutations(range(n))
        )
        seen |= support
        supports.add(support)
    return supports


def sorted_tuple(items):
    return tuple(sorted(items))


def support(orbit, n, undirected):
    """Probe the map with every elementary input, and check that its coefficients are all equal."""
    found, order = {}, len(orbit.input_indices)
    for source, graph in probes(n, order, undirected):
        strings = orbit.strings(graph)
        for qubits, coefficient, flat in zip(
            strings.qubits, strings.coefficients, strings.entries, strict=True
        ):
            held = dict(zip(qubits.tolist(), strings.letters, strict=True))
            entry = tuple(map(int, np.unravel_index(flat, (n,) * orbit.order)))
            found[source, entry, tuple(held.get(i, "I") for i in range(n))] = coefficient
    assert len(set(found.values())) == 1, orbit
    return frozenset(found)


@functools.cache
def probes(n, order, undirected):
    result = []
    for source in itertools.product(range(n), repeat=order):
        if undirected and source != sorted_tuple(source):
            continue
        tensor = np.zeros((n,) * order)
        for position in itertools.permutations(source) if undirected else [source]:
            tensor[position] = 1
        features = {"t": tensor} if order not in (0, 2) else {}
        result.append(
            (source, qg.Graph(tensor if order == 2 else np.zeros((n, n)), features=features))
        )
    return result


def check(name, n, row, **options):
    filters = {key: options[key] for key in ("undirected", "loops") if key in options}
    orbits = qg.basis(name, n, **options)
    supports = [support(orbit, n, options.get("undirected", False)) for orbit in orbits]
    # Disjoint supports are orthogonal, and equal supports span the same space.
    assert sum(map(len, supports)) == len(frozenset().union(*supports))
    assert set(supports) == twirled_supports(n, *row, **filters)
    assert qg.dimension(name, n, **options) == len(orbits)


@pytest.mark.parametrize("n", range(1, 6))
@pytest.mark.parametrize("name", ROWS)
def test_named_rows_span_the_twirl(name, n):
    check(name, n, ROWS[name])


@pytest.mark.parametrize("n", range(1, 6))
@pytest.mark.parametrize("orders", [(0, 2), (1, 1), (2, 0), (2, 2), (3, 1)])
def test_g1_spans_the_twirl(orders, n):
    check("G1", n, (*orders, "", 0), input_order=orders[0], output_order=orders[1])


@pytest.mark.parametrize(
    ("n", "orders"),
    [(5, (0, 0)), (5, (1, 0)), (5, (0, 2)), (4, (2, 0)), (2, (3, 0)), (3, (3, 0)), (3, (2, 1))],
)
def test_g2_spans_the_twirl(orders, n):
    check("G2", n, (*orders, "XYZ", 9), input_order=orders[0], output_order=orders[1])


@pytest.mark.parametrize(("undirected", "loops"), [(True, True), (True, False), (False, False)])
@pytest.mark.parametrize(("orders", "letters"), [((2, 0), "XYZ"), ((3, 0), "XZ"), ((2, 2), "Y")])
def test_filters_leave_nothing_redundant(orders, letters, undirected, loops):
    options = {"letters": letters, "undirected": undirected, "loops": loops, "max_weight": 2}
    check("G2", 4, (*orders, letters, 2), input_order=orders[0], output_order=orders[1], **options)


@pytest.mark.parametrize("n", [4, 5, 156])
def test_dimensions_of_table_2(n):
    sizes = {name: len(qg.basis(name, n)) for name in ROWS}
    assert sizes == {"M1": n + 1, "M2": 6 * n - 4, "M3": 2 * n, "E1": 10, "E2": 65}
    assert len(qg.basis("E2", n, undirected=True)) == 50
    assert len(qg.basis("E2", n, undirected=True, loops=False)) == 28
    assert qg.dimension("G1", n, input_order=2, output_order=2) == 15


def test_column_order_is_the_same_at_every_size():
    expected = [
        "x[i,i]", "x[i,i] Z", "x[i,i] Z^2", "x[i,i] Z[i]", "x[i,i] Z[i] Z", "x[i,j]", "x[i,j] Z",
        "x[i,j] Z^2", "x[i,j] Z[i]", "x[i,j] Z[i] Z", "x[i,j] Z[j]", "x[i,j] Z[j] Z",
        "x[i,j] Z[i] Z[j]",
    ]  # fmt: skip
    for n in (1, 3, 100):
        assert [str(orbit) for orbit in qg.basis("M2", n, max_weight=2)] == expected


def test_bad_arguments():
    for args, options, cause in [
        (("M4", 3), {}, "name must be"),
        (("M1", 0), {}, "num_nodes"),
        (("M1", 3, -1), {}, "max_weight"),
        (("M1", 3), {"input_order": 1}, "Only G1 and G2"),
        (("G2", 1000), {"input_order": 2}, "3,335,332,000 orbits"),
    ]:
        with pytest.raises(ValueError, match=cause):
            qg.basis(*args, **options)
