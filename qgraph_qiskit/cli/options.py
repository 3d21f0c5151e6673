"""Groups of options that commands share. Each group gives one table of a config."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

Settings = dict[str, Any]
Command = Callable[..., None]

_FILE = "A graph file, a TU folder or zip, or - for standard input."
File = Annotated[Path, Argument(help=_FILE, metavar="FILE")]
OptionalFile = Annotated[
    Path | None,
    Argument(help=f"{_FILE} Without it, real graphs that networkx ships.", metavar="FILE"),
]
Output = Annotated[
    Path | None,
    Option("--output", "-o", help="A .csv, .npz or .json file, or - for CSV on standard output."),
]
Seed = Annotated[int | None, Option(help="The seed of everything random. [default: 0]")]
Workers = Annotated[
    str | None, Option(help="A number of processes, or a Dask scheduler's address (tcp://...).")
]
MaxWeight = Annotated[int | None, Option(help="The most Pauli letters in an observable.")]
Observables = Annotated[
    list[str] | None,
    Option("--observable", help="An orbit to read, such as 'x[i,j] Z[i] Z[j]'. Repeatable."),
]


def with_groups(**groups: Callable[..., Settings]) -> Callable[[Command], Command]:
    """Replace a command's parameters of these names by the options of each group.

    The command receives each group as a dict of the options that the user gave.
    """

    def decorate(command: Command) -> Command:
        members = {name: inspect.signature(group).parameters for name, group in groups.items()}
        parameters = [
            member.replace(kind=inspect.Parameter.KEYWORD_ONLY)
            for name, parameter in inspect.signature(command).parameters.items()
            for member in members.get(name, {name: parameter}).values()
        ]

        @functools.wraps(command)
        def expanded(**arguments: Any) -> None:
            tables = {
                name: given(group(**{key: arguments.pop(key) for key in members[name]}))
                for name, group in groups.items()
            }
            command(**arguments, **tables)

        expanded.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        expanded.__annotations__ = {p.name: p.annotation for p in parameters}
        return expanded

    return decorate


def given(settings: Settings) -> Settings:
    """Leave out what was not given, so that defaults stand only in the config's classes."""
    return {key: value for key, value in settings.items() if value is not None}


def _or_false(text: str | None) -> str | bool | None:
    return False if text is not None and text.lower() in ("false", "none") else text


def _one_or_more(values: list[str] | None) -> str | list[str] | None:
    return values[0] if values and len(values) == 1 else values or None


def data_options(
    min_nodes: Annotated[int | None, Option(help="Skip graphs with fewer nodes.")] = None,
    max_nodes: Annotated[int | None, Option(help="Skip graphs with more nodes.")] = None,
    limit: Annotated[int | None, Option(help="Stop after so many graphs.")] = None,
    format: Annotated[
        str | None,
        Option(
            help="graph6, edges, matrix, gset, adjlist, lgl, graphml, gml, json, pajek, dimacs, "
            "mtx, smiles, sdf, usf, tu."
        ),
    ] = None,
    directed: Annotated[
        bool | None, Option("--directed/--undirected", help="What an edge list's rows are.")
    ] = None,
    weight: Annotated[str | None, Option(help="The column of weights, or false for none.")] = None,
    source: Annotated[str | None, Option(help="The column of first nodes.")] = None,
    target: Annotated[str | None, Option(help="The column of second nodes.")] = None,
    header: Annotated[bool | None, Option(help="Whether the first row holds names.")] = None,
    decimal: Annotated[str | None, Option(help="The decimal mark, . or ,")] = None,
    merge_names: Annotated[bool | None, Option(help="Whether Bern and BERN are one node.")] = None,
    label: Annotated[
        list[str] | None, Option(help="The column of each graph's label. Repeatable.")
    ] = None,
    smiles: Annotated[str | None, Option(help="The column of molecules.")] = None,
    skip_invalid: Annotated[
        bool | None, Option("--skip-invalid", help="Leave out molecules that cannot be read.")
    ] = None,
) -> Settings:
    """Return the settings of a `DataConfig`, other than its path."""
    return locals() | {"weight": _or_false(weight), "label": _one_or_more(label)}


def encoding_options(
    encoding: Annotated[
        str | None, Option(help="qaoa, extended_qaoa or graph_state. [default: qaoa]")
    ] = None,
    generator: Annotated[
        list[str] | None,
        Option(help="An orbit of your own layer, in place of --encoding. Repeatable."),
    ] = None,
    layers: Annotated[int | None, Option(help="How many layers. [default: 1]")] = None,
    angles: Annotated[
        str | None, Option(help="Such as 0.4,0.3; one for each parameter. [default: generic]")
    ] = None,
) -> Settings:
    """Return the settings of an `EncodingConfig`."""
    return {
        "name": encoding,
        "generators": generator or None,
        "layers": layers,
        "angles": None if angles is None else angles.strip("[]() ").replace(",", " ").split(),
    }


def sampling_options(
    backend: Annotated[
        str | None,
        Option(help="exact, aer, native, a fake device (FakeBoston) or a real one. [default: aer]"),
    ] = None,
    shots: Annotated[int | None, Option(help="Shots for each graph. [default: 4096]")] = None,
    store: Annotated[
        str | None, Option(help="The folder that keeps shots, or false. [default: qgraph_runs]")
    ] = None,
    mode: Annotated[
        str | None, Option(help="On a device: job, batch or session. [default: job]")
    ] = None,
    budget: Annotated[float | None, Option(help="The most QPU seconds to spend.")] = None,
    mitigate_readout: Annotated[
        bool | None, Option(help="Correct readout errors. [default: on devices]")
    ] = None,
    mitigate_gates: Annotated[
        bool | None, Option(help="Remove gate noise. [default: on devices]")
    ] = None,
    rehearse: Annotated[
        bool | None, Option("--rehearse", help="Approximate the device quickly, on this machine.")
    ] = None,
) -> Settings:
    """Return the settings of a `SamplingConfig`."""
    return locals() | {"store": _or_false(store)}
