"""One set of Z-basis shots, with all that is needed to read it again later."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from qiskit.primitives import BitArray

from qgraph_qiskit._util.files import DamagedFileError, format_header, read_npz, write_npz
from qgraph_qiskit.graphs import Graph, as_graph
from qgraph_qiskit.graphs.features import real_array
from qgraph_qiskit.measurement.bits import counts_to_bit_array, pack, unpack
from qgraph_qiskit.measurement.calibration import Calibration
from qgraph_qiskit.measurement.numbering import node_columns
from qgraph_qiskit.measurement.provenance import (
    Draw,
    Origin,
    check_distinct,
    checked_draws,
    content_draw,
    encoding_digest,
    overlaps,
)
from qgraph_qiskit.measurement.results import experiments, is_result, only_experiment

_VERSION = 2
# The scatter of fewer twirl blocks says too little about what the twirl leaves.
TELLING_BLOCKS = 8

Calibrations = Sequence[tuple[Calibration, int]]


class Shots:
    """Raw measured bits, stored packed. Node i is classical bit i is column i.

    Args:
        bits: A (shots, n) array of 0 and 1, a DataFrame of them, a `BitArray`, or Qiskit's counts.
            Or a Sampler's or backend's result of one circuit, its JSON, or the path of that.
        graph: The graph that was encoded; `estimate` then needs no other.
        params: The angles that were used.
        encoding: The encoding that was used, or its `digest`.
        calibration: The readout errors of the measured qubits, which `estimate` corrects. If they
            changed on the way, a (calibration, number of shots) pair for each stretch.
        blocks: The sizes of contiguous groups of shots that share a twirl or a placement, and so
            are not independent. Errors are then taken over the blocks.
        amplified: Shots of the same circuit with its gate noise multiplied, by noise factor.
            `estimate` extrapolates from them to no noise.
        echo: Shots of the circuit followed by its inverse, which read 0 without noise. They tell
            a value that is zero from one whose signal is gone.
        ideal: Whether a noiseless simulator drew the shots.
        draw: A name for the run that drew them, or (name, start, stop) for each stretch. By
            default they are named by their bits.
        bit_order: For counts and DataFrames: whether the bits follow the nodes' "label" (their
            numbers, ascending) or their "position" in the graph. Needed where the two differ.
        metadata: Plain JSON data. Results are marked as approximate if "approximate" is set.

    Example:
        >>> Shots({"001": 2, "110": 1}).bits
        array([[1, 0, 0],
               [1, 0, 0],
               [0, 1, 1]], dtype=uint8)
    """

    __iter__ = None

    def __init__(
        self,
        bits: Any,
        *,
        graph: Any = None,
        params: ArrayLike | None = None,
        encoding: Any = None,
        calibration: Calibration | Calibrations | None = None,
        blocks: Iterable[int] | None = None,
        amplified: Mapping[float, "Shots"] | None = None,
        echo: "Shots | None" = None,
        ideal: bool = False,
        draw: str | Iterable[Sequence[Any]] | None = None,
        bit_order: str | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> None:
        self.graph = None if graph is None else as_graph(graph)
        width = self.graph.num_nodes if self.graph else None
        if is_result(bits):
            bits, twirls = only_experiment(bits, width)
            blocks = twirls if blocks is None else blocks
        self.packed, self.num_nodes = pack(bits, width)
        if self.graph:
            self._check_width(self.graph)
        self.calibrations = self._checked_calibrations(calibration)
        self._counted = isinstance(bits, Mapping)
        self._match_nodes(bits, bit_order)
        self.packed.flags.writeable = False
        self.params = None if params is None else real_array(params, "params")
        self.blocks = None if blocks is None else self._checked_sizes(blocks, "blocks")
        try:
            self.metadata: dict[str, Any] = json.loads(json.dumps(dict(metadata or {})))
        except TypeError as error:
            raise TypeError(f"metadata must be plain JSON data. {error}.") from None
        named = self.metadata.get("encoding")
        self.encoding = encoding_digest(encoding) or (named if isinstance(named, str) else None)
        if not (echo is None or (isinstance(echo, Shots) and echo.num_nodes == self.num_nodes)):
            raise ValueError(f"echo must be Shots of {self.num_nodes} bits, got {echo!r}.")
        self.echo = echo
        self.ideal = bool(ideal)
        self.amplified = self._checked_levels(amplified or {})
        if draw is not None:
            self.draws = checked_draws(draw, self.num_shots)

    @classmethod
    def from_counts(
        cls, counts: Mapping[Any, Any], num_nodes: int | None = None, **details: Any
    ) -> "Shots":
        """Make shots from Qiskit's counts, in which node 0 is the rightmost bit.

        Args:
            counts: Shots by outcome: a bit string, hexadecimal text or an integer.
            num_nodes: The width, if neither the outcomes nor a `graph` tell it.
            **details: As for the constructor.
        """
        if num_nodes:
            counts = counts_to_bit_array(counts, num_nodes).get_counts()
        shots = cls(counts, **details)
        if num_nodes not in (None, shots.num_nodes):
            raise ValueError(f"num_nodes is {num_nodes}, but outcomes have {shots.num_nodes} bits.")
        return shots

    @classmethod
    def concatenate(cls, parts: Iterable["Shots"]) -> "Shots":
        """Join different shots of one graph, encoding and angles; each keeps its calibration.

        If any part has blocks, a part without them counts as one block.
        """
        parts = list(parts)
        origin = _common_origin(parts)
        graph = next((part.graph for part in parts if part.graph is not None), None)
        blocks = [size for part in parts for size in part.blocks or [part.num_shots]]
        metadata = {key: value for part in parts[::-1] for key, value in part.metadata.items()}
        for part in parts:
            if graph is not None:
                part.checked_graph(graph)
            if part.metadata.get("approximate"):
                metadata["approximate"] = part.metadata["approximate"]
        check_distinct([part.draws for part in parts], [part.packed for part in parts])
        # Slices of one run share its echo.
        echoes = {part.echo.draws: part.echo for part in parts if part.echo}.values()
        joined = cls(
            _bit_array(np.concatenate([part.packed for part in parts]), parts[0].num_nodes),
            graph=graph,
            params=origin.params,
            encoding=origin.encoding,
            calibration=[stretch for part in parts for stretch in part.calibrations] or None,
            blocks=blocks if any(part.blocks for part in parts) else None,
            amplified={
                factor: cls.concatenate(part.amplified[factor] for part in parts)
                for factor in parts[0].amplified
            },
            echo=_in_a_row([*echoes]) if echoes else None,
            ideal=all(part.ideal for part in parts),
            draw=[draw for part in parts for draw in part.draws],
            metadata=metadata,
        )
        joined._counted = any(part._counted for part in parts)
        joined._unmatched = graph is None and any(part._unmatched for part in parts)
        return joined

    @cached_property
    def draws(self) -> tuple[Draw, ...]:
        """Which run drew each stretch of the shots, and where in that run the stretch lies."""
        return (content_draw(self.packed),)

    @property
    def origin(self) -> Origin:
        """The encoding and the angles, as far as they are known."""
        return Origin(self.encoding, self.params)

    @property
    def num_shots(self) -> int:
        """The number of shots."""
        return len(self.packed)

    @property
    def bits(self) -> np.ndarray:
        """A new (shots, n) array of 0 and 1, as read: readout correction never changes them."""
        return unpack(self.packed, self.num_nodes)

    @property
    def calibration(self) -> Calibration | Calibrations | None:
        """The readout calibration; (calibration, shots) pairs if there are several."""
        if len(self.calibrations) == 1:
            return self.calibrations[0][0]
        return self.calibrations or None

    def to_bit_array(self) -> BitArray:
        """Return the raw bits as Qiskit's `BitArray`, which also gives counts."""
        return _bit_array(self.packed.copy(), self.num_nodes)

    def checked_graph(self, graph: Any = None) -> Graph:
        """Return the graph to read these shots with, refusing one that they were not taken on.

        It may have more features than the stored one, and need not repeat its node labels.
        """
        if graph is None:
            if self.graph is None:
                raise ValueError("These shots do not carry their graph: pass it as `graph`.")
            return self.graph
        given = self._check_width(as_graph(graph))
        if self._unmatched:
            node_columns(None, given, None)
        if self.graph is None or given is self.graph:
            return given
        if given.nodes == tuple(range(given.num_nodes)) and {*given.nodes} != {*self.graph.nodes}:
            given = Graph(given, nodes=self.graph.nodes)
        if given == self.graph:
            return given
        whole = given.with_features({**self.graph.features, **given.features})
        if whole != self.graph.with_features({**given.features, **self.graph.features}):
            raise ValueError(
                f"These shots were taken on {self.graph.title}, and the graph given differs from "
                "it in its edges, features or node order. Leave `graph` out to use the stored one."
            )
        return whole

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one NPZ file, whole or not at all, under exactly this name."""
        levels = [self, *self.amplified.values()]
        own, *others = (level._details() for level in levels)
        header = {
            **format_header("shots", _VERSION),
            "num_nodes": self.num_nodes,
            "graph": None if self.graph is None else self.graph.to_dict(),
            "params": None if self.params is None else self.params.tolist(),
            "encoding": self.encoding,
            "ideal": self.ideal,
            "echo": self.echo and self.echo._details(),
            **own,
            "amplified": list(zip(self.amplified, others, strict=True)),
        }
        arrays = {_member(k): level.packed for k, level in enumerate(levels)}
        write_npz(path, header, arrays | ({"echo": self.echo.packed} if self.echo else {}))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Shots":
        """Read a file that `save` wrote, in any release. A damaged or foreign one is refused."""
        try:
            header, arrays = read_npz(path, "shots", _VERSION)
            width, metadata, echo = header["num_nodes"], header["metadata"], header.get("echo")
            amplified = {
                factor: cls._restored(_bit_array(arrays[_member(k)], width), details)
                for k, (factor, details) in enumerate(header.get("amplified", []), 1)
            }
            return cls._restored(
                _bit_array(arrays[_member(0)], width),
                header,
                graph=header["graph"] and Graph.from_dict(header["graph"]),
                params=header["params"],
                encoding=header.get("encoding"),
                echo=echo and cls._restored(_bit_array(arrays["echo"], width), echo),
                ideal=header.get("ideal", metadata.get("backend") in ("aer", "native")),
                amplified=amplified,
            )
        except DamagedFileError:
            raise
        except (LookupError, TypeError) as error:
            raise DamagedFileError(f"{path} is damaged: {error}.") from None
        except ValueError as error:
            raise ValueError(f"Cannot read shots from {path}. {error}") from None

    def _details(self) -> dict[str, Any]:
        """Return, as JSON data, what each noise level has of its own."""
        return {
            "calibrations": [[rates.to_dict(), count] for rates, count in self.calibrations],
            "blocks": self.blocks,
            "draws": self.draws,
            "counted": self._counted,
            "unmatched": self._unmatched,
            "metadata": self.metadata,
        }

    @classmethod
    def _restored(cls, bits: BitArray, details: Mapping[str, Any], **common: Any) -> "Shots":
        shots = cls(
            bits,
            calibration=[(Calibration.from_dict(c), n) for c, n in details["calibrations"]] or None,
            blocks=details["blocks"],
            draw=details.get("draws"),
            metadata=details["metadata"],
            **common,
        )
        shots._counted = details.get("counted", False)
        shots._unmatched = details.get("unmatched", False)
        return shots

    def _match_nodes(self, bits: Any, order: str | None) -> None:
        """Put bits that have numbers or labels of their own into the order of the nodes."""
        if order not in (None, "label", "position") or (order == "label" and not self.graph):
            raise ValueError(
                f"bit_order must be 'position' or, beside a graph, 'label'; got {order!r}."
            )
        labels = list(bits.columns) if hasattr(bits, "columns") else None
        labelled = self._counted or labels is not None
        self._unmatched = labelled and self.graph is None and order is None
        if self.graph is None or not (labelled or order):
            return
        numbered = labels == list(range(self.num_nodes))
        if columns := node_columns(None if numbered else labels, self.graph, order):
            self.packed, _ = pack(self.bits[:, columns])
            self.calibrations = tuple((c.of(columns), count) for c, count in self.calibrations)

    def _checked_levels(self, levels: Mapping[float, "Shots"]) -> dict[float, "Shots"]:
        for factor, level in levels.items():
            if not (isinstance(level, Shots) and not level.amplified and 1 < factor < np.inf):
                raise ValueError(
                    f"amplified must map noise factors above 1 to Shots, got {factor!r}: {level!r}."
                )
            _common_origin([self, level], levels=False)
            if self.graph:
                level.checked_graph(self.graph)
        return {float(factor): levels[factor] for factor in sorted(levels)}

    def _check_width(self, graph: Graph) -> Graph:
        if graph.num_nodes != self.num_nodes:
            raise ValueError(
                f"Shots of {graph.title} must have one bit a node, got {self.num_shots} shots of "
                f"{self.num_nodes} bits. Measure only the graph's qubits, before transpiling."
            )
        return graph

    def _checked_sizes(self, sizes: Iterable[int], what: str) -> tuple[int, ...]:
        array = np.array(list(sizes))
        if array.dtype.kind not in "iu" or array.min() < 1 or array.sum() != self.num_shots:
            raise ValueError(
                f"{what} must be positive integers that add up to the {self.num_shots} shots, "
                f"got {len(array)} that start {array[:5].tolist()}."
            )
        return tuple(array.tolist())

    def _checked_calibrations(self, given: Calibration | Calibrations | None) -> Calibrations:
        if given is None:
            return ()
        stretches = [(given, self.num_shots)] if isinstance(given, Calibration) else given
        self._checked_sizes((count for _, count in stretches), "The calibrations' shot counts")
        merged: list[tuple[Calibration, int]] = []
        for calibration, count in stretches:
            if calibration.num_nodes != self.num_nodes:
                raise ValueError(
                    f"The calibration must cover the {self.num_nodes} measured bits, "
                    f"got {calibration.num_nodes}."
                )
            before = merged.pop()[1] if merged and merged[-1][0] == calibration else 0
            merged.append((calibration, before + int(count)))
        return tuple(merged)

    def __getitem__(self, rows: slice) -> "Shots":
        """Return consecutive shots, with the same share of the amplified ones."""
        start, stop, step = rows.indices(len(self)) if isinstance(rows, slice) else (0, 0, 0)
        if step != 1:
            raise TypeError(f"Shots take a slice such as [:100], got {rows!r}. Rows are in .bits.")
        if self._counted:
            raise ValueError("Counts keep no order of the shots, so a slice is no fair sample.")
        rates = overlaps((count for _, count in self.calibrations), start, stop)
        draws = overlaps((draw.stop - draw.start for draw in self.draws), start, stop)
        return Shots(
            _bit_array(self.packed[start:stop], self.num_nodes),
            graph=self.graph,
            params=self.params,
            encoding=self.encoding,
            calibration=[(self.calibrations[k][0], high - low) for k, low, high in rates] or None,
            blocks=[high - low for _, low, high in overlaps(self.blocks or [], start, stop)]
            or None,
            amplified={
                factor: level[start * len(level) // len(self) : stop * len(level) // len(self)]
                for factor, level in self.amplified.items()
            },
            echo=self.echo,
            ideal=self.ideal,
            draw=[
                (self.draws[k].name, self.draws[k].start + low, self.draws[k].start + high)
                for k, low, high in draws
            ],
            metadata=self.metadata,
        )

    def __len__(self) -> int:
        return self.num_shots

    def __repr__(self) -> str:
        notes = [
            f"{self.num_shots:,} of {self.graph.title if self.graph else f'{self.num_nodes} bits'}",
            self.calibrations and "calibrated",
            self.blocks and f"{len(self.blocks)} blocks",
            *(f"{len(level):,} at noise x{factor:g}" for factor, level in self.amplified.items()),
            self.metadata.get("approximate") and "approximate",
        ]
        return f"<Shots: {', '.join(str(note) for note in notes if note)}>"


def read_result(result: Any, graph: Any = None, **details: Any) -> list[Shots]:
    """Return `Shots` for each circuit and set of angles in a Sampler's or backend's result.

    The arguments are those of `Shots`, and hold for all of them.
    """
    graph = None if graph is None else as_graph(graph)
    found = experiments(result, graph.num_nodes if graph else None)
    return [Shots(bits, graph=graph, **{"blocks": blocks, **details}) for bits, blocks in found]


def _bit_array(packed: np.ndarray, num_nodes: int) -> BitArray:
    return BitArray(packed[:, ::-1], num_nodes)


def _in_a_row(parts: Sequence[Shots]) -> Shots:
    return Shots(
        np.concatenate([part.bits for part in parts]),
        calibration=[stretch for part in parts for stretch in part.calibrations] or None,
        draw=[draw for part in parts for draw in part.draws],
    )


def _member(level: int) -> str:
    return f"amplified_{level}" if level else "packed"


def _common_origin(parts: Sequence[Shots], *, levels: bool = True) -> Origin:
    """Return all that the parts know of their origin, refusing parts of unlike experiments."""
    widths = {part.num_nodes for part in parts}
    if len(widths) != 1:
        raise ValueError(f"parts must be shots of one width, got widths {sorted(widths)}.")
    origin = Origin(
        next((part.encoding for part in parts if part.encoding), None),
        next((part.params for part in parts if part.params is not None), None),
    )
    for part in parts:
        if conflict := origin.conflict(part.origin):
            raise ValueError(f"Shots cannot be joined that were taken with {conflict}.")
    if len({bool(part.calibrations) for part in parts}) > 1:
        raise ValueError("Either every part or none must carry a readout calibration.")
    if levels and len(factors := {tuple(part.amplified) for part in parts}) > 1:
        raise ValueError(
            f"Every part must carry amplified shots at the same noise factors, got {factors}. "
            "Estimate each part by itself, or sample them all with mitigate_gates=False."
        )
    return origin
