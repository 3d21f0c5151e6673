"""The base of every config, and the tables that experiments share."""

import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveInt,
    field_validator,
    model_validator,
)

from qgraph_qiskit import encoding
from qgraph_qiskit.encoding.library import MAX_LAYERS
from qgraph_qiskit.graphs import Graph
from qgraph_qiskit.graphs.readers import stream_graphs
from qgraph_qiskit.graphs.readers.reading import input_files

# Marks a keyword that may be typed in any letter case: `Annotated[Literal["a", "b"], ANY_CASE]`.
ANY_CASE = BeforeValidator(lambda v: v.strip().lower() if isinstance(v, str) else v)

_EXAMPLE_NODES = 20


class Section(BaseModel):
    """A table of a config. It is immutable, and an unknown key is an error."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        str_strip_whitespace=True,
        coerce_numbers_to_str=True,
    )

    @field_validator("*", mode="wrap")
    @classmethod
    def _keep_booleans_apart(cls, value: Any, convert: Callable[[Any], Any]) -> Any:
        result = convert(value)
        if isinstance(value, bool) and type(result) in (int, float):
            raise ValueError(f"It must be a number, got {str(value).lower()}.")
        return result


class Experiment(Section):
    """What every config has. Relative paths start at the working directory.

    Attributes:
        kind: Which experiment it is.
        output: Where the report goes: a CSV, NPZ or JSON file, or "-" for CSV on standard output.
        seed: The seed of everything random.
        workers: A number of processes, or a Dask scheduler's address, to spread the work over.
    """

    kind: str = ""
    output: Path | None = None
    seed: NonNegativeInt = 0
    workers: PositiveInt | Annotated[str, Field(pattern="://")] | None = None

    def inputs(self) -> list[Path]:
        """Return the files that a run reads, which no output may replace. `-` is standard input."""
        files = []
        for name, value in self:
            if isinstance(value, DataConfig) and value.path:
                files += input_files(value.path.expanduser())
            elif isinstance(value, Path) and name != "output":
                files.append(value.expanduser())
        return files


class DataConfig(Section):
    """Where graphs come from: the arguments of `read_graphs`, and which graphs to keep.

    Attributes:
        path: Without one, the real graphs that networkx ships; by default those of up to 20 nodes.
        limit: Stop after so many graphs have been kept.
    """

    path: Path | None = None
    format: str | None = None
    directed: bool | None = None
    weight: str | Literal[False] | None = None
    source: str | None = None
    target: str | None = None
    header: bool | None = None
    decimal: str | None = None
    merge_names: bool | None = None
    label: str | list[str] | None = None
    smiles: str | None = None
    skip_invalid: bool | None = None
    min_nodes: PositiveInt = 1
    max_nodes: PositiveInt | None = None
    limit: PositiveInt | None = None

    def numbered(self) -> Iterator[tuple[int, Graph]]:
        """Yield each graph that is kept, after its position in the file."""
        options = self.model_dump(exclude={"path", "min_nodes", "max_nodes", "limit"})
        if self.path is None:
            from qgraph_qiskit.graphs.families import real_graphs

            if given := [name for name, value in options.items() if value is not None]:
                raise ValueError(f"{given[0]} says how to read a file, but there is no path.")
            graphs, most = iter(real_graphs()), self.max_nodes or _EXAMPLE_NODES
        else:
            graphs, most = stream_graphs(str(self.path), **options), self.max_nodes or 0
        kept = (
            (position, graph)
            for position, graph in enumerate(graphs)
            if self.min_nodes <= graph.num_nodes <= (most or graph.num_nodes)
        )
        if (first := next(kept, None)) is None:
            sizes = f"{self.min_nodes} to {most}" if most else f"at least {self.min_nodes}"
            raise ValueError(f"No graph of {self.path or 'networkx'} has {sizes} nodes.")
        yield from itertools.islice(itertools.chain([first], kept), self.limit)

    def stream(self) -> Iterator[Graph]:
        """Yield the graphs that are kept."""
        return (graph for _, graph in self.numbered())

    def read(self) -> list[Graph]:
        """Return the graphs that are kept."""
        return list(self.stream())


class LayerConfig(Section):
    """The arguments of `Evolution`."""

    terms: str | dict[str, float | str]
    steps: PositiveInt | None = None
    tolerance: float = 1e-3
    angle: float | str | None = None


class EncodingConfig(Section):
    """An encoding, by name or by its generators, and its angles.

    Attributes:
        name: "qaoa" unless `generators` are given.
        layers: How often the named layer, or the list of generators, is repeated.
        generators: Orbits, or tables with the arguments of `Evolution`.
        initial_state: For `generators`: "+", "0", or the Hamming weight of a Dicke state.
        angles: By default, the encoding's generic ones.
    """

    name: Annotated[Literal["qaoa", "extended_qaoa", "graph_state"] | None, ANY_CASE] = None
    layers: int = Field(default=1, ge=1, le=MAX_LAYERS)
    generators: list[str | LayerConfig] | None = None
    initial_state: Literal["+", "0"] | NonNegativeInt = "+"
    angles: list[float] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.name and self.generators is not None:
            raise ValueError("Give the encoding's name or its generators, not both.")
        if self.generators is None and self.initial_state != "+":
            raise ValueError("initial_state goes with generators; named encodings start from +.")
        if self.name == "graph_state" and self.layers > 1:
            raise ValueError(f"A graph state has one layer, got {self.layers}.")
        self.params()
        return self

    def build(self) -> encoding.Encoding:
        """Return the encoding."""
        if self.name == "graph_state":
            return encoding.graph_state()
        if self.generators is None:
            named = encoding.extended_qaoa if self.name == "extended_qaoa" else encoding.qaoa
            return named(self.layers)
        layer = [
            item if isinstance(item, str) else encoding.Evolution(**item.model_dump())
            for item in self.generators
        ]
        state = self.initial_state
        start = state if isinstance(state, str) else encoding.dicke(state)
        return encoding.Encoding(layer * self.layers, start)

    def params(self) -> np.ndarray:
        """Return the angles."""
        return self.build().check_params(self.angles)


class SamplingConfig(Section):
    """How values are obtained: the arguments of `sample`, or no shots at all.

    Attributes:
        backend: "exact", "aer", "native", or the name of a fake or real device.
        store: The folder that keeps the shots; true for the default one, or false for none.
        rehearse: Approximate the device, with `rehearsal`, rather than run on it.
    """

    backend: str = "aer"
    shots: PositiveInt = 4096
    store: bool | Path = True
    mode: Annotated[Literal["job", "batch", "session"], ANY_CASE] = "job"
    rehearse: bool = False
    mitigate_readout: bool | None = None
    mitigate_gates: bool | None = None
    twirling: bool | Literal["measure"] = False
    dynamical_decoupling: bool | Literal["XX", "XpXm", "XY4"] = False
    placements: PositiveInt = 1
    executions_per_job: PositiveInt | None = None
    budget: NonNegativeFloat | None = None

    @property
    def exact(self) -> bool:
        """Whether no shots are to be drawn."""
        return self.backend.lower() == "exact"

    def arguments(self) -> dict[str, Any]:
        """Return the keyword arguments for `sample`, `plan` or `submit`, other than the seed."""
        from qgraph_qiskit.execution import rehearsal

        name = self.backend.lower() if self.backend.lower() in ("aer", "native") else self.backend
        return self.model_dump(exclude={"rehearse"}) | {
            "backend": rehearsal(name) if self.rehearse else name,
        }
