"""Tables of SMILES strings and SDF files: one graph for each molecule."""

import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from qgraph_qiskit.graphs.chemistry import bonds_and_features, parse_smiles, standardized, toolkit
from qgraph_qiskit.graphs.convert import Parts
from qgraph_qiskit.graphs.graph import Graph
from qgraph_qiskit.graphs.readers.cells import column_key, holds_numbers, is_number, numbers
from qgraph_qiskit.graphs.readers.sources import Options, Source, tell

_MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "-", "?"})
_FIELD = re.compile(r"(?m)^>[^<\n]*<(.+)>[^\n]*\n((?:[^\n]*\S[^\n]*\n?)*)")
_SHOWN = 12


@dataclass(frozen=True)
class _Entry:
    """A row or a record: where it is, its name, its molecule as text, and its label cells."""

    place: str
    name: str
    text: str
    cells: Sequence[str]


def smiles_column(names: Sequence[str], options: Options) -> int | None:
    """Return the position of a header's column of SMILES strings, if it has one."""
    keys = list(map(column_key, names))
    if options.smiles is not None:
        found = [k for k, key in enumerate(keys) if key == column_key(options.smiles)]
    elif options.source or options.target or options.format not in (None, "smiles"):
        return None
    else:
        found = [k for k, key in enumerate(keys) if key == "smiles"] or [
            k for k, name in enumerate(names) if _names_smiles(name)
        ]
    if len(found) > 1:
        raise ValueError(
            f"The columns {[names[k] for k in found]} may each hold the molecules. Set the option "
            "smiles to one of them, or source and target for an edge list."
        )
    return found[0] if found else None


def _names_smiles(name: str) -> bool:
    kind = "(canonical|isomeric|connectivity|standard|std|rdkit|cx|mol|molecule|compound|ligand)"
    return re.fullmatch(rf"{kind}*smiles(string|code)?", column_key(name)) is not None


def read_smiles(
    names: Sequence[str], rows: Sequence[Sequence[str]], lines: Sequence[int], options: Options
) -> Iterator[Graph]:
    """Yield the molecule of each row, named by its SMILES string."""
    if (column := smiles_column(names, options)) is None:
        raise ValueError(f"Set the option smiles to the column of molecules, one of {list(names)}.")
    wanted = _label_columns(names, options)
    entries = [
        _Entry(f"line {line}", row[column].strip(), row[column], [row[k] for k in wanted])
        for row, line in zip(rows, lines, strict=True)
    ]
    targets = [names[k] for k in wanted]
    _tell(f"the column {names[column]!r}", targets)
    return _graphs(entries, targets, parse_smiles, options)


def read_sdf(source: Source, options: Options) -> Iterator[Graph]:
    """Yield the molecule of each record, named by its title. Its data fields hold the labels."""
    records = re.split(r"(?m)^\$\$\$\$[ \t]*\n?", source.text())
    records = records if records[-1].strip() else records[:-1]
    fields = [
        {name: value.strip() for name, value in _FIELD.findall(record.partition("M  END")[2])}
        for record in records
    ]
    names = list(dict.fromkeys(name for held in fields for name in held))
    targets = [names[k] for k in _label_columns(names, options)]
    entries = [
        _Entry(
            f"record {k}", text.partition("\n")[0].strip(), text, [held.get(t, "") for t in targets]
        )
        for k, (text, held) in enumerate(zip(records, fields, strict=True), 1)
    ]
    _tell("SDF records", targets)
    return _graphs(entries, targets, _parse_record, options)


def _tell(origin: str, targets: Sequence[str]) -> None:
    labels = f", labels from {', '.join(map(repr, targets))}" if targets else ""
    tell(f"molecules from {origin}{labels}, undirected, weighted by bond order")


def _parse_record(text: str) -> Any:
    chem = toolkit()
    from rdkit.rdBase import BlockLogs

    with BlockLogs():
        molecule = chem.MolFromMolBlock(text, sanitize=False)
        if molecule is None or not molecule.GetNumAtoms():
            raise ValueError("It is not a whole molfile with at least one atom.")
        return standardized(molecule)[0]


def _label_columns(names: Sequence[str], options: Options) -> list[int]:
    wanted = [options.label] if isinstance(options.label, str) else options.label or ()
    columns = []
    for label in wanted:
        found = [k for k, name in enumerate(names) if name == label] or [
            k for k, name in enumerate(names) if column_key(name) == column_key(label)
        ]
        if len(found) != 1:
            raise ValueError(f"label must name one of the columns {list(names)}, got {label!r}.")
        columns += found
    return columns


def _graphs(
    entries: Sequence[_Entry], targets: Sequence[str], parse: Callable[[str], Any], options: Options
) -> Iterator[Graph]:
    toolkit()
    columns = [_labels(entries, k, name, options) for k, name in enumerate(targets)]
    skipped = []
    for k, entry in enumerate(entries):
        labels = tuple(column[k] for column in columns)
        try:
            molecule = parse(entry.text)
            if error := next((label for label in labels if isinstance(label, Exception)), None):
                raise error
        except ValueError as error:
            if not options.skip_invalid:
                raise ValueError(
                    f"At {entry.place}: {str(error).rstrip('.')}. Set the option skip_invalid to "
                    "leave out such molecules."
                ) from None
            skipped.append(entry.place)
            continue
        name = entry.name or toolkit().MolToSmiles(molecule)
        label = labels if len(labels) > 1 else next(iter(labels), None)
        yield Graph(
            Parts(range(molecule.GetNumAtoms()), *bonds_and_features(molecule), name, label)
        )
    if skipped:
        places = ", ".join(skipped[:_SHOWN]) + ", ..." * (len(skipped) > _SHOWN)
        warnings.warn(
            f"Left out {len(skipped)} of {len(entries)} molecules: {places}.", stacklevel=1
        )


def _labels(entries: Sequence[_Entry], column: int, name: str, options: Options) -> list[Any]:
    """Return each entry's number or class, or the error that stands in its place."""
    cells = [entry.cells[column].strip() for entry in entries]
    labels: list[Any] = [ValueError(f"The label {name!r} is missing, got {c!r}.") for c in cells]
    rows = [k for k, cell in enumerate(cells) if cell.lower() not in _MISSING]
    if not holds_numbers([cells[k] for k in rows]):
        # As in a spreadsheet's filter, Active and active are one class.
        spellings: dict[str, str] = {}
        for k in rows:
            labels[k] = spellings.setdefault(cells[k].casefold(), cells[k])
        return labels
    for k in rows:
        if not is_number(cells[k]):
            labels[k] = ValueError(f"The label {name!r} must be a number, got {cells[k]!r}.")
    rows = [k for k in rows if is_number(cells[k])]
    values = numbers(
        [cells[k] for k in rows],
        lambda k: f"The label {name!r} at {entries[rows[k]].place}",
        options.decimal,
        european=options.european,
    )
    whole = not (values % 1).any() and (abs(values) < 2**53).all()
    for k, value in zip(rows, (values.astype(int) if whole else values).tolist(), strict=True):
        labels[k] = value
    return labels
