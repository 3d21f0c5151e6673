"""One set of Z-basis shots, with all that is needed to read it again later."""

import json
import os
import zipfile
import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from qiskit.primitives import BitArray

from qgraph_qiskit._util.files import atomic_write, check_format, format_header
from qgraph_qiskit.graphs import Graph, as_graph
from qgraph_qiskit.graphs.features import real_array
from qgraph_qiskit.measurement.bits import counts_to_bit_array, pack, unpack
from qgraph_qiskit.measurement.calibration import Calibration

_VERSION = 1

Calibrations = Sequence[tuple[Calibration, int]]


class Shots:
    """Raw measured bits, stored packed. Node i is classical bit i is column i.

    Args:
        bits: A (shots, n) array of 0 and 1, a `BitArray`, or Qiskit's counts.
        graph: The graph that was encoded; `estimate` then needs no other.
        params: The angles that were used.
        calibration: The readout errors of the measured qubits, which `estimate` corrects. If they
            changed on the way, a (calibration, number of shots) pair for each stretch.
        blocks: The sizes of contiguous groups of shots that share a twirl or a placement, and so
            are not independent. Errors are then taken over the blocks.
        metadata: Plain JSON data. Results are marked as approximate if "approximate" is set.

    Example:
        >>> Shots({"001": 2, "110": 1}).bits
        array([[1, 0, 0],
               [1, 0, 0],
               [0, 1, 1]], dtype=uint8)
    """

    def __init__(
        self,
        bits: Any,
        *,
        graph: Any = None,
        params: ArrayLike | None = None,
        calibration: Calibration | Calibrations | None = None,
        blocks: Iterable[int] | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> None:
        self.graph = None if graph is None else as_graph(graph)
        self.packed, self.num_nodes = pack(bits, self.graph.num_nodes if self.graph else None)
        self.packed.flags.writeable = False
        if self.graph:
            self._check_width(self.graph)
        self.params = None if params is None else real_array(params, "params")
        self.calibrations = self._checked_calibrations(calibration)
        self.blocks = None if blocks is None else self._checked_sizes(blocks, "blocks")
        try:
            self.metadata: dict[str, Any] = json.loads(json.dumps(dict(metadata or {})))
        except TypeError as error:
            raise TypeError(f"metadata must be plain JSON data. {error}.") from None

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
        shots = cls(counts_to_bit_array(counts, num_nodes) if num_nodes else counts, **details)
        if num_nodes not in (None, shots.num_nodes):
            raise ValueError(f"num_nodes is {num_nodes}, but outcomes have {shots.num_nodes} bits.")
        return shots

    @classmethod
    def concatenate(cls, parts: Iterable["Shots"]) -> "Shots":
        """Join shots of one graph at the same angles; each part keeps its own calibration.

        If any part has blocks, a part without them counts as one block.
        """
        parts = list(parts)
        _check_joinable(parts)
        graph = next((part.graph for part in parts if part.graph is not None), None)
        blocks = [size for part in parts for size in part.blocks or [part.num_shots]]
        metadata = {key: value for part in parts[::-1] for key, value in part.metadata.items()}
        for part in parts:
            if graph is not None:
                part.checked_graph(graph)
            if part.metadata.get("approximate"):
                metadata["approximate"] = part.metadata["approximate"]
        return cls(
            _bit_array(np.concatenate([part.packed for part in parts]), parts[0].num_nodes),
            graph=graph,
            params=next((part.params for part in parts if part.params is not None), None),
            calibration=[stretch for part in parts for stretch in part.calibrations] or None,
            blocks=blocks if any(part.blocks for part in parts) else None,
            metadata=metadata,
        )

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
        header = {
            **format_header("shots", _VERSION),
            "num_nodes": self.num_nodes,
            "graph": None if self.graph is None else self.graph.to_dict(),
            "params": None if self.params is None else self.params.tolist(),
            "calibrations": [[rates.to_dict(), count] for rates, count in self.calibrations],
            "blocks": self.blocks,
            "metadata": self.metadata,
        }
        text = np.frombuffer(json.dumps(header).encode(), dtype=np.uint8)
        with atomic_write(path) as file:
            np.savez(file, header=text, packed=self.packed)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Shots":
        """Read a file that `save` wrote. A damaged or foreign file is a ValueError."""
        try:
            with open(path, "rb") as file, np.lib.npyio.NpzFile(file) as archive:
                header = json.loads(archive["header"].tobytes())
                check_format(header, "shots", _VERSION)
                bits = _bit_array(archive["packed"], header["num_nodes"])
            calibrations = [(Calibration.from_dict(c), n) for c, n in header["calibrations"]]
            return cls(
                bits,
                graph=header["graph"] and Graph.from_dict(header["graph"]),
                params=header["params"],
                calibration=calibrations or None,
                blocks=header["blocks"],
                metadata=header["metadata"],
            )
        except (zipfile.BadZipFile, zlib.error, EOFError, LookupError, TypeError) as error:
            raise ValueError(f"{path} is damaged or is not a file of shots: {error}.") from None
        except ValueError as error:
            raise ValueError(f"Cannot read shots from {path}. {error}") from None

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

    def __len__(self) -> int:
        return self.num_shots

    def __repr__(self) -> str:
        notes = [
            f"{self.num_shots:,} of {self.graph.title if self.graph else f'{self.num_nodes} bits'}",
            self.calibrations and "calibrated",
            self.blocks and f"{len(self.blocks)} blocks",
            self.metadata.get("approximate") and "approximate",
        ]
        return f"<Shots: {', '.join(str(note) for note in notes if note)}>"


def _bit_array(packed: np.ndarray, num_nodes: int) -> BitArray:
    return BitArray(packed[:, ::-1], num_nodes)


def _check_joinable(parts: Sequence[Shots]) -> None:
    widths = {part.num_nodes for part in parts}
    if len(widths) != 1:
        raise ValueError(f"parts must be shots of one width, got widths {sorted(widths)}.")
    angles = [part.params for part in parts if part.params is not None]
    if any(not np.array_equal(params, angles[0]) for params in angles):
        raise ValueError("Shots taken at different angles cannot be joined.")
    if len({bool(part.calibrations) for part in parts}) > 1:
        raise ValueError("Either every part or none must carry a readout calibration.")
