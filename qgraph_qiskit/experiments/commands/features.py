"""The M1-M3 observables of every graph of a file, from shots or exactly."""

import itertools
from collections.abc import Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Self

import numpy as np
from pydantic import NonNegativeInt, model_validator

from qgraph_qiskit._util.progress import tracked
from qgraph_qiskit._util.threads import map_chunks
from qgraph_qiskit.experiments.commands.feature_tables import FeatureTables, Reading
from qgraph_qiskit.experiments.framework.config import (
    DataConfig,
    EncodingConfig,
    Experiment,
    SamplingConfig,
)
from qgraph_qiskit.export import Report
from qgraph_qiskit.graphs import Graph, check_categories
from qgraph_qiskit.measurement import Estimates, estimate
from qgraph_qiskit.measurement.moments import family_layout
from qgraph_qiskit.symmetry import Orbit
from qgraph_qiskit.symmetry.orbit import check_inputs

if TYPE_CHECKING:
    from qgraph_qiskit.execution import Plan

Numbered = tuple[int, Graph]

# So many graphs are held at once, except for a device, which takes them all as one run.
_BATCH = 1024
# Graphs of up to so many nodes are quick, and go to a worker so many at a time.
_SMALL, _CHUNK = 16, 32


class Config(Experiment):
    """The settings of `qgraph features`.

    Attributes:
        max_weight: The most Pauli letters in an observable of M1-M3; by default, all.
        nodes: Whether to add the table of node outputs, M3.
        observables: Orbits to read in place of M1-M3, for the graph or for each node.
        preview: Report what sampling would cost, and send nothing.
    """

    data: DataConfig = DataConfig()
    encoding: EncodingConfig = EncodingConfig()
    sampling: SamplingConfig = SamplingConfig()
    max_weight: NonNegativeInt | None = None
    nodes: bool = False
    observables: list[str] | None = None
    normalize: bool = True
    preview: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.preview and self.sampling.exact:
            raise ValueError("preview shows what shots cost, but the backend is exact.")
        if self.observables is not None and (
            not self.observables or self.max_weight is not None or self.nodes
        ):
            raise ValueError("observables must list orbits, and replaces max_weight and nodes.")
        for orbit in self.orbits():
            if orbit.order > 1:
                raise ValueError(f"An observable may have one output index at most, got '{orbit}'.")
        return self

    def orbits(self) -> list[Orbit]:
        """Return the distinct `observables`."""
        return list(dict.fromkeys(map(Orbit, self.observables or ())))

    def turned(self) -> list[Orbit] | None:
        """Return the orbits if an X or Y among them needs shots in further bases."""
        return None if all(orbit.is_diagonal for orbit in self.orbits()) else self.orbits()


def run(config: Config) -> Report:
    """Return a row for each graph and, if asked, one for each node."""
    graphs = _with_features(config)
    if config.preview:
        return _preview(config, [graph for _, graph in graphs])
    if config.sampling.exact:
        graphs, count, most_nodes = _checked_ahead(config, graphs)
        if config.observables or config.max_weight in (0, 1, 2):
            readings = _tracked(_exact_batches(config, graphs), count)
        else:
            size = _CHUNK if most_nodes <= _SMALL else 1
            chunks = map_chunks(partial(_exact_chunk, config), graphs, size)
            readings = tracked(itertools.chain.from_iterable(chunks), "graphs", count)
    elif config.sampling.backend.lower() in ("aer", "native"):
        graphs, count, _ = _checked_ahead(config, graphs)
        readings = _tracked(_sampled(config, graphs), count)
    else:
        readings = _sampled(config, graphs)
    tables = FeatureTables(with_errors=not config.sampling.exact)
    for reading in readings:
        tables.add(reading)
    encoding = config.encoding
    settings = {"encoding": encoding.build().to_dict(), "angles": encoding.params().tolist()}
    return tables.report(_caption(config), settings)


def _tracked(readings: Iterator[Reading], count: int | None) -> Iterator[Reading]:
    """Add a bar over several batches. Each shows its own progress."""
    return readings if count and count < _BATCH else tracked(readings, "graphs", count)


def _with_features(config: Config) -> Iterator[Numbered]:
    """A missing feature or a misspelt category must show before shots are taken, not after."""
    orbits = config.orbits()
    inputs = {*config.encoding.build().inputs, *(orbit.input or "" for orbit in orbits)}
    categories = [name for name in inputs if "=" in name]
    graphs, ahead = itertools.tee(config.data.numbered())
    check_categories(categories, (graph for _, graph in ahead))
    del ahead
    for position, graph in graphs:
        check_inputs(orbits, [graph])
        yield position, graph.with_categories(categories) if categories else graph


def _checked_ahead(
    config: Config, graphs: Iterator[Numbered]
) -> tuple[Iterator[Numbered], int | None, int]:
    """Find a bad line or too large a graph first. A pipe can be read ahead only so far.

    Returns:
        The graphs again, their number if it is known, and the most nodes in one.
    """
    start, path = list(itertools.islice(graphs, _BATCH)), config.data.path
    reread = len(start) == _BATCH and path and (path.is_file() or path.is_dir())
    counter = itertools.count()
    everything = zip(_with_features(config) if reread else start, counter, strict=False)
    (position, largest), _ = max(everything, key=lambda item: item[0][1].num_nodes)
    if not config.sampling.exact:
        _plan(config, [])  # A fault in the options is not to be blamed on a graph.
    try:
        if config.sampling.exact:
            from qgraph_qiskit.simulation import exact_cost

            orbits = config.orbits() or None
            exact_cost(config.encoding.build(), largest, orbits, max_weight=config.max_weight)
        else:
            _plan(config, [largest])
    except (ValueError, MemoryError) as error:
        raise type(error)(
            f"Graph {position}, the input's largest, cannot run even alone. {error}\n"
            "--max-nodes (data.max_nodes in a config) skips large graphs. With one layer, "
            "--backend exact --max-weight 2 handles hundreds of nodes."
        ) from None
    count = next(counter) if reread or len(start) < _BATCH else None
    return itertools.chain(start, graphs), count, largest.num_nodes


def _exact_chunk(config: Config, chunk: list[Numbered]) -> list[Reading]:
    """Return M1-M3 at any weight, which come from each graph's own moments."""
    from qgraph_qiskit.simulation import exact

    enc, params = config.encoding.build(), config.encoding.params()
    return [
        _read(config, position, exact(enc, graph, params, config.max_weight, config.normalize))
        for position, graph in chunk
    ]


def _exact_batches(config: Config, graphs: Iterator[Numbered]) -> Iterator[Reading]:
    """Yield chosen orbits, or M1-M3 at low weight, for which engines take many graphs at once."""
    from qgraph_qiskit.simulation import iter_estimates

    enc, params = config.encoding.build(), config.encoding.params()
    while batch := list(itertools.islice(graphs, _BATCH)):
        members = [graph for _, graph in batch]
        layout = family_layout(max(graph.num_nodes for graph in members), config.max_weight or 0)
        orbits = tuple(config.orbits() or itertools.chain(*layout.orbits[: 2 + config.nodes]))
        results = iter_estimates(enc, members, params, orbits, normalize=config.normalize)
        for (position, graph), (values, _, engine) in zip(batch, results, strict=True):
            yield Reading.of_exact(position, graph, engine, orbits, values)


def _sampled(config: Config, graphs: Iterator[Numbered]) -> Iterator[Reading]:
    from qgraph_qiskit.execution import estimate_orbits, sample

    enc, params = config.encoding.build(), config.encoding.params()
    arguments = config.sampling.arguments()
    size = _BATCH if arguments["backend"] in ("aer", "native") else None
    for count, batch in enumerate(iter(lambda: list(itertools.islice(graphs, size)), [])):
        # With one seed, a graph that recurs in a later batch would get the same shots again.
        seed = np.random.default_rng([config.seed, count]) if count else config.seed
        positions, members = map(list, zip(*batch, strict=True))
        options = {"seed": seed, **arguments}
        results: Iterable[Estimates]
        if turned := config.turned():
            results = estimate_orbits(
                enc, members, params, turned, normalize=config.normalize, **options
            )
        else:
            results = (
                estimate(shots, graph, config.max_weight, config.normalize)
                for shots, graph in zip(
                    sample(enc, members, params, **options), members, strict=True
                )
            )
        yield from map(partial(_read, config), positions, results)


def _read(config: Config, position: int, estimates: Estimates) -> Reading:
    if config.observables:
        return Reading.of_orbits(position, estimates, config.orbits())
    return Reading.of_families(position, estimates, nodes=config.nodes)


def _plan(config: Config, graphs: list[Graph]) -> "Plan":
    from qgraph_qiskit.execution import plan

    enc, params = config.encoding.build(), config.encoding.params()
    return plan(
        enc, graphs, params, seed=config.seed, orbits=config.turned(), **config.sampling.arguments()
    )


def _preview(config: Config, graphs: list[Graph]) -> Report:
    plan = _plan(config, graphs)
    totals = {k: v for k, v in vars(plan).items() if k != "graphs" and not k.startswith("_")}
    return Report({"graphs": plan.to_dataframe(), "totals": [totals]}, summary=str(plan))


def _caption(config: Config) -> str:
    encoding, sampling = config.encoding, config.sampling
    name = "own generators" if encoding.generators else encoding.name or "qaoa"
    angles = ", ".join(f"{angle:.4g}" for angle in encoding.params()) or "none"
    lines = [
        f"Encoding: {name}, {encoding.layers} layer{'s' * (encoding.layers > 1)}; angles {angles}"
    ]
    if sampling.exact:
        lines.append("Values: exact")
    else:
        where = f"an approximate rehearsal of {sampling.backend}" if sampling.rehearse else None
        lines.append(
            f"Values: {sampling.shots:,} shots a graph on {where or sampling.backend}, "
            f"seed {config.seed}, ± one standard error"
        )
    lines[-1] += ", normalised to [-1, 1]" * config.normalize
    if sampling.store and not sampling.exact:
        from qgraph_qiskit.execution.runs.store import DEFAULT_STORE

        folder = DEFAULT_STORE if sampling.store is True else sampling.store
        lines.append(f"Shots: kept in {folder}, and reused by the same command")
    return "\n".join(lines)
