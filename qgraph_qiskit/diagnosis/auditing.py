"""How much signal a set of shots has, whether it has any, and where the rest was lost."""

import html
import math
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from qgraph_qiskit._util.checks import positive_number
from qgraph_qiskit.diagnosis.blame import Suspect, suspects
from qgraph_qiskit.diagnosis.independence import noise_p_value
from qgraph_qiskit.diagnosis.local import Local, calibration_error, local_values, slope_error
from qgraph_qiskit.encoding import Encoding
from qgraph_qiskit.graphs import Graph
from qgraph_qiskit.measurement import Estimates, Origin, Shots, estimate
from qgraph_qiskit.measurement.moments import edge_list
from qgraph_qiskit.measurement.tables import caption

if TYPE_CHECKING:
    import pandas as pd

MAX_NODES = 2_000
_TOLERANCE = 1e-2
_SHOWN = 5


def audit(
    shots: Any,
    encoding: Encoding,
    params: ArrayLike | None = None,
    *,
    graph: Any = None,
    backend: Any = None,
    level: float = 0.01,
    max_seconds: float = 60.0,
) -> "Audit":
    """Compare shots with the true values of their circuit, on each node and each edge.

    Readout is corrected if the shots carry a calibration. Gate noise is what is being measured.

    Args:
        shots: `Shots` from anywhere, or what they can be made from.
        encoding: The encoding that was run.
        params: Its angles; by default those that the shots carry.
        graph: The graph, unless the shots carry it.
        backend: The device that `sample` ran on. With it the blame falls on couplers, however the
            graph was routed, and the report has the signal that was forecast.
        level: The chance of taking noise for signal, and of blaming a part of an even device.
        max_seconds: The most time for an engine. Without true values there is only `is_noise`.

    Example:
        >>> import networkx as nx, qgraph_qiskit as qg
        >>> graph, angles = nx.cycle_graph(40), [0.2, -0.4]
        >>> bits = np.random.default_rng(0).integers(2, size=(4000, 40))
        >>> report = qg.audit(qg.Shots(bits, graph=graph), qg.qaoa(1), angles)
        >>> report.is_noise, abs(report.signal) < 3 * report.signal_stderr
        (True, True)
    """
    if not isinstance(encoding, Encoding):
        raise TypeError(f"encoding must be an Encoding, such as qaoa(1), got {encoding!r}.")
    if not positive_number("level", level) < 1:
        raise ValueError(f"level must be below 1, got {level}.")
    shots, measured = readout_corrected(shots, graph)
    graph = measured.graph
    if len(shots) < 2 or graph.num_nodes > MAX_NODES:
        raise ValueError(
            f"An audit takes at least 2 shots of at most {MAX_NODES:,} nodes, got {len(shots)} of "
            f"{graph.title}."
        )
    if params is None and shots.params is None and encoding.num_params:
        raise ValueError("These shots do not say at which angles they were taken. Pass params.")
    angles = encoding.check_params(shots.params if params is None else params)
    if conflict := shots.origin.conflict(Origin(encoding.digest, angles)):
        raise ValueError(f"The shots and the model to audit them by have {conflict}.")
    edges = edge_list(graph)
    true, known = _truth(
        encoding, graph, angles, edges, positive_number("max_seconds", max_seconds)
    )
    found = local_values(measured, edges)
    signal = _signal(shots, graph, edges, found, known) if known else (math.nan, math.inf)
    unbiased = _signal_if_biased(shots, graph, edges, found, known) if known else None
    signal = unbiased or signal
    p_value = noise_p_value(shots, edges, found, known, is_biased=unbiased is not None)
    circuit = None if backend is None else _Circuit(encoding, angles, shots, graph, backend)
    return Audit(
        *signal, p_value, level, shots, encoding, angles, measured, true, found, known, circuit
    )


def readout_corrected(shots: Any, graph: Any) -> tuple[Shots, Estimates]:
    """Return `Shots`, and their estimates with gate noise left in, worked out when asked for."""
    is_calibrated = isinstance(shots, Shots) and shots.calibrations
    found = estimate(shots, graph, 0, mitigate="readout" if is_calibrated else False)
    return shots if isinstance(shots, Shots) else Shots(shots, graph=found.graph), found


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """What `audit` found. It prints as a short report.

    Attributes:
        signal: The slope of measured against true values, over Z on each node and ZZ on each
            edge: 1 without noise and 0 for noise alone. NaN if no engine gives the true values,
            or if they are all zero.
        signal_stderr: Its standard error.
        p_value: The chance that independent bits, however biased, look this unlike noise.
        measured: The shots' estimates, with gate noise left in.
        true: The noiseless values, if an engine gives them.
    """

    signal: float
    signal_stderr: float
    p_value: float
    level: float
    shots: Shots
    encoding: Encoding
    params: np.ndarray
    measured: Estimates
    true: Estimates | None
    found: Local = field(repr=False)
    known: Local | None = field(repr=False)
    _circuit: "_Circuit | None" = field(repr=False)

    @property
    def is_noise(self) -> bool:
        """Whether the shots cannot be told from independent bits."""
        return self.p_value > self.level

    @property
    def approximate(self) -> bool:
        """Whether the shots came from a rehearsal or a dry run."""
        return self.measured.approximate

    @property
    def forecast_signal(self) -> float | None:
        """The signal that the backend's calibration promises; None without a backend."""
        return self._circuit.signal if self._circuit else None

    @property
    def qubits(self) -> list[int] | None:
        """The physical qubit that each node was read from, if there was just one."""
        placements = self.shots.metadata.get("qubits", [])
        if np.shape(placements) == (1, self.shots.num_nodes):
            return placements[0]
        return self._circuit.qubits if self._circuit else None

    @cached_property
    def suspects(self) -> tuple[Suspect, ...]:
        """The qubits and couplers that lose far more signal than the others, the surest first."""
        if self.known is None or self.is_noise:
            return ()
        n, true = self.shots.num_nodes, self.known.values
        candidates = [self._part("qubit", node) for node in range(n)]
        patterns = [self._touching * true]
        if self._circuit and (couplers := self._circuit.couplers(self._edges)):
            candidates += [Suspect("coupler", (), pair) for pair in couplers]
            patterns.append(sparse.csr_array(np.array([*couplers.values()])))
        else:
            candidates += [self._part("edge", *edge) for edge in self._edges.tolist()]
            patterns.append(sparse.eye_array(len(self._edges), len(true), k=n) * true)
        errors = np.hypot(self.found.errors, self.known.errors)
        found = _without_bias(self.found.values, true * self.signal, self._edges), errors
        return suspects(candidates, sparse.vstack(patterns).tocsr(), true, found, self.level)

    def node_frame(self) -> "pd.DataFrame":
        """Return each node's qubit, its Z, and the signal on it and its edges."""
        n = self.shots.num_nodes
        frame = self._frame(slice(n), self._touching)
        frame.insert(0, "qubit", self.qubits)
        frame.insert(0, "node", _objects(self.measured.graph.nodes))
        return frame

    def edge_frame(self) -> "pd.DataFrame":
        """Return each edge's nodes and qubits, its ZZ, and the signal on it."""
        n, count = self.shots.num_nodes, len(self._edges)
        frame = self._frame(slice(n, None), sparse.eye_array(count, n + count, k=n))
        parts = [self._part("edge", *edge) for edge in self._edges.tolist()]
        frame.insert(0, "qubits", _objects([part.qubits or None for part in parts]))
        frame.insert(0, "edge", _objects([part.nodes for part in parts]))
        return frame

    @cached_property
    def _edges(self) -> np.ndarray:
        return edge_list(self.measured.graph)

    @cached_property
    def _touching(self) -> sparse.csr_array:
        """Shape (nodes, values): 1 where a value involves a node."""
        n, count = self.shots.num_nodes, len(self._edges)
        rows = np.append(np.arange(n), self._edges)
        columns = np.append(np.arange(n), n + np.arange(count).repeat(2))
        return sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape=(n, n + count))

    def _part(self, kind: str, *positions: int) -> Suspect:
        nodes, qubits = self.measured.graph.nodes, self.qubits
        physical = tuple(qubits[k] for k in positions) if qubits else ()
        return Suspect(kind, tuple(nodes[k] for k in positions), physical)

    def _frame(self, rows: slice, groups: Any) -> "pd.DataFrame":
        import pandas as pd

        values, errors = self.found
        true = self.known.values if self.known else np.full(len(values), math.nan)
        power = groups @ true**2
        power = np.where(power > 1e-12, power, math.nan)
        columns = {"true": true[rows], "measured": values[rows], "stderr": errors[rows]}
        columns["signal"] = groups @ (true * values) / power
        columns["signal_stderr"] = np.sqrt(groups @ (true * errors) ** 2) / power
        frame = pd.DataFrame(columns)
        frame.attrs["source"] = caption(self.measured)
        return frame

    def __repr__(self) -> str:
        notes = ", ".join(self.measured.source.notes)  # type: ignore[attr-defined]
        lines = [f"Audit of {self.measured.graph.title}: {notes}"]
        if self.known is None:
            lines.append("Signal kept: unknown, as no engine gives the true values in time")
        elif math.isnan(self.signal):
            lines.append("Signal kept: unknown, as every node's Z and edge's ZZ is truly zero")
        else:
            promised = self.forecast_signal
            forecast = "" if promised is None else f" (forecast: {promised:.3f})"
            lines.append(f"Signal kept: {self.signal:.3f} ± {self.signal_stderr:.3f}{forecast}")
        verdict = "cannot be told from" if self.is_noise else "differ from"
        chance = f"= {self.p_value:.2g}" if self.p_value > 1e-12 else "< 1e-12"
        lines.append(f"The shots {verdict} noise (p {chance})")
        lines += [f"Suspect: {suspect}" for suspect in self.suspects[:_SHOWN]]
        if (more := len(self.suspects) - _SHOWN) > 0:
            lines.append(f"and {more} more in .suspects")
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"


class _Circuit:
    """The circuit that `sample` sent, under the device's noise model."""

    def __init__(
        self, encoding: Encoding, params: np.ndarray, shots: Shots, graph: Graph, backend: Any
    ) -> None:
        from qgraph_qiskit.execution.forecasting.api import compiled_for
        from qgraph_qiskit.hardware.noise import NoiseModel, signal_kept
        from qgraph_qiskit.hardware.noise.steps import to_steps

        circuit, device = compiled_for(encoding, graph, params, backend)
        self._steps = to_steps(circuit.circuit, NoiseModel.from_backend(device))
        self.qubits = list(self._steps.qubits)
        if shots.metadata.get("qubits") != [self.qubits]:
            raise ValueError(
                f"These shots were not read from the qubits that {device.name} would use for them: "
                "they come from another program, several placements or another calibration. "
                "Leave backend out."
            )
        self.signal = signal_kept(self._steps, edge_list(graph))

    def couplers(self, edges: np.ndarray) -> dict[tuple[int, int], np.ndarray] | None:
        from qgraph_qiskit.hardware.noise.signal import coupler_weights, local_strings

        return coupler_weights(self._steps, local_strings(len(self.qubits), edges))


def _truth(
    encoding: Encoding, graph: Graph, params: np.ndarray, edges: np.ndarray, seconds: float
) -> tuple[Estimates, Local] | tuple[None, None]:
    from qgraph_qiskit.simulation.single import approximate, exact

    try:
        true = exact(encoding, graph, params, 0, max_seconds=seconds)
        return true, local_values(true, edges)
    except MemoryError:
        pass
    try:
        true = approximate(encoding, graph, params, 0, _TOLERANCE, max_seconds=seconds)
        return true, local_values(true, edges)
    except (MemoryError, ValueError):
        return None, None


def _signal(
    shots: Shots, graph: Graph, edges: np.ndarray, found: Local, known: Local
) -> tuple[float, float]:
    true = known.values
    if (power := true @ true) < 1e-12 + known.errors @ known.errors:
        return math.nan, math.inf
    weights = true / power
    signal = weights @ _without_bias(found.values, true * (weights @ found.values), edges)
    errors = (
        slope_error(shots, graph, edges, weights),
        calibration_error(shots, edges, weights, found),
        signal * abs(weights) @ known.errors,
    )
    return float(signal), math.hypot(*errors)


def _signal_if_biased(
    shots: Shots, graph: Graph, edges: np.ndarray, found: Local, known: Local
) -> tuple[float, float] | None:
    """Return the slope of the edges' covariances, if the spins are too large to be signal.

    Stuck or relaxed qubits have large spins too. But flips that leave the spins a share of their
    size leave the covariances its square.
    """
    n = graph.num_nodes
    spins, true_spins = found.values[:n], known.values[:n]
    true, measured = (v[n:] - v[edges].prod(axis=1) for v in (known.values, found.values))
    if min(true @ true, true_spins @ true_spins) < 1e-12 + known.errors @ known.errors:
        return None
    by_edge, by_node = true / (true @ true), true_spins / (true_spins @ true_spins)
    through = np.bincount(edges.ravel(), (by_edge[:, None] * spins[edges[:, ::-1]]).ravel(), n)
    weights, slope = np.append(-through, by_edge), float(by_edge @ measured)
    error = math.hypot(
        slope_error(shots, graph, edges, weights),
        calibration_error(shots, edges, weights, found),
        slope * abs(weights) @ known.errors,
    )
    least = abs(share := by_node @ spins) - 4 * np.linalg.norm(by_node * found.errors[:n])
    if share > 0 and least < 1 and by_edge @ true_spins[edges].prod(axis=1) < 0:
        # Mixing in some shots of pure noise can cancel such covariances.
        return None
    # Errors on couplers take more from covariances than flips do, hence the room.
    return (slope, error) if least > 2 * math.sqrt(max(slope + 3 * error, 0)) else None


def _without_bias(values: np.ndarray, expected: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Take from each edge's ZZ what its two spins give it by being biased."""
    n = len(values) - len(edges)
    return values - np.append(np.zeros(n), (values - expected)[edges].prod(axis=1))


def _objects(items: Any) -> "pd.Series":
    import pandas as pd

    return pd.Series(list[Hashable](items), dtype=object)
