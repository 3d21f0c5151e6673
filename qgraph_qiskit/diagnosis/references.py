"""Correct shots by references: the same circuit at angles whose true values are known.

A measured value is a share of the true one, plus an offset. Both are learnt from the references,
as Gaussian processes over the angles, so they are trusted most near a reference.
"""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from qgraph_qiskit.diagnosis.auditing import Audit, readout_corrected
from qgraph_qiskit.encoding import Rotation
from qgraph_qiskit.measurement import Estimates, Origin, Shots
from qgraph_qiskit.measurement.moments import Families, families_of
from qgraph_qiskit.symmetry import Orbit

# The logarithm of the share varies by a part of itself: by the first of these between
# observables, and by one of the others, as the references tell, between unrelated angles.
_ORBIT_SPREAD, _ANGLE_SPREADS = 0.3, np.array([0.05, 0.1, 0.2, 0.4])
# The candidates for the distance in radians over which errors stay alike, and for the part of
# them that drifts from one run to the next. The references' nodes and edges choose.
_REACHES, _DRIFTS = (0.1, 0.2, 0.4, 0.8), (0.02, 0.1, 0.3, 1.0)
# The part of an offset's variance that all nodes or edges share, as when every gate over-rotates.
_SHARED = 0.2
# Circuits whose estimated errors differ by more than this factor are not the same circuit.
_ALIKE = 1.25
_LEAST_SCORE = 4


def correct(
    shots: Any,
    references: Iterable[Audit],
    params: Any = None,
    *,
    max_weight: int | None = 2,
    normalize: bool = True,
) -> Estimates:
    """Estimate observables with a device's noise removed by what audited shots show of it.

    It needs no calibration and no noise model. The errors include how far the references stray
    from a common share, and grow with the distance of the angles from theirs.

    Args:
        shots: `Shots`, or what they can be made from, at angles that need not be checkable.
        references: Audits of other shots of the same circuit on the same qubits.
        params: The angles of `shots`, unless they carry them.
        max_weight: The most Z letters in `m1`, `m2` and `m3`. Other orbits come when asked for.
        normalize: Whether values are divided by the sum of their absolute coefficients (Eq. 46).
    """
    audits = [references] if isinstance(references, Audit) else list(references)
    if not audits or not all(isinstance(item, Audit) for item in audits):
        raise TypeError("references must be one or more results of audit().")
    first = audits[0]
    shots, measured = readout_corrected(shots, first.measured.graph)
    if params is None and shots.params is None:
        raise ValueError("These shots do not carry their angles: pass them as `params`.")
    origin = Origin(
        first.encoding.digest,
        first.encoding.check_params(shots.params if params is None else params),
    )
    if conflict := shots.origin.conflict(origin):
        raise ValueError(f"The shots and the model of the references have {conflict}.")
    for position, item in enumerate(audits):
        if problem := _unlike(item, first, shots):
            raise ValueError(f"Reference {position} cannot correct these shots: {problem}.")
    source = _Corrected(measured, len(shots), origin.params, audits)
    result = Estimates(
        source, measured.graph, max_weight=max_weight, normalize=normalize, origin=origin
    )
    result.families()
    return result


def _unlike(item: Audit, first: Audit, shots: Shots) -> str | None:
    ours, theirs = shots.metadata, item.shots.metadata
    if item.known is None:
        return "no engine gave its true values"
    if item.encoding != first.encoding or item.measured.graph != first.measured.graph:
        return "it is of another encoding or graph"
    if bool(item.shots.calibrations) != bool(shots.calibrations):
        return "only one of the two carries a readout calibration"
    for key in "backend", "qubits":
        if key in ours and key in theirs and ours[key] != theirs[key]:
            return f"it ran on other {key.removesuffix('s')}s, {theirs[key]} and not {ours[key]}"
    losses = [-math.log(max(m.get("estimated_fidelity", 1), 1e-300)) for m in (ours, theirs)]
    if min(losses) > 0 and max(losses) > _ALIKE * min(losses):
        return (
            "its circuit has a different number of gates, as happens where an angle is zero or a "
            "multiple of π/8. Move such angles a little"
        )
    return None


class _Corrected:
    """The source of corrected estimates."""

    engine, gate_noise = "references", "removed"

    def __init__(
        self, measured: Estimates, shots: int, params: Any, references: Sequence[Audit]
    ) -> None:
        self._measured, self._shots, self._references = measured, shots, references
        self.approximate = measured.approximate or any(item.approximate for item in references)
        count = f"by {len(references)} reference{'s' * (len(references) > 1)}"
        self.notes = [f"{shots:,} shots", f"corrected {count}", *["approximate"] * self.approximate]
        true = np.array([item.known.values for item in references if item.known])
        values, errors = np.array([item.found for item in references]).swapaxes(0, 1)
        power = (true**2).sum()
        self._share = float((true * values).sum() / power) if power > 1e-12 else 0.0
        if not self._share * power > _LEAST_SCORE * np.linalg.norm(true * errors):
            raise ValueError(
                "The references show no signal to correct by. Take them at angles where the edges' "
                "true ZZ values are large, with more shots, or with a shallower circuit."
            )
        self._share_error = np.linalg.norm(true * errors) / power / self._share
        n, offsets = measured.graph.num_nodes, values - self._share * true
        # Relaxation and readout push single spins much further than they push pairs.
        pairs, singles = (
            slice(n, None) if true.shape[1] > n else slice(n),
            slice(n),
        )
        self._offsets = [
            max(np.mean(offsets[:, part] ** 2 - errors[:, part] ** 2), 0.0)
            for part in (pairs, singles)
        ]
        distances = _distances(references[0], [*(item.params for item in references), params])
        kernels = [
            (1 - drift) * np.exp(-distances / reach) + drift * np.eye(len(distances))
            for reach, drift in itertools.product(_REACHES, _DRIFTS)
        ]
        noise = np.diag((errors[:, pairs] ** 2).mean(axis=1) + 1e-12)
        self._kernel = min(
            kernels,
            key=lambda k: _surprise(self._offsets[0] * k[:-1, :-1] + noise, offsets[:, pairs]),
        )

        self._spread = self._share_spread(true, values, errors)

    def _share_spread(self, true: np.ndarray, values: np.ndarray, errors: np.ndarray) -> float:
        """Return by what part of itself the share varies between unrelated angles."""
        powers = np.maximum((true**2).sum(axis=1), 1e-12) * self._share
        ratios = (true * values).sum(axis=1, keepdims=True) / powers[:, None] - 1
        among, spreads = self._kernel[:-1, :-1], _ANGLE_SPREADS * abs(math.log(self._share))
        others = np.diag(((true * errors) ** 2).sum(axis=1) / powers**2 + 1e-12) + 1
        surprises = np.array([_surprise(s**2 * among + others, ratios) for s in spreads])
        return math.sqrt(np.average(spreads**2, weights=np.exp((surprises.min() - surprises) / 2)))

    def families(self, max_weight: int | None) -> tuple[Families, Families]:
        return families_of(self.evaluate, self._measured.graph.num_nodes, max_weight)

    def evaluate(self, orbits: Sequence[Orbit]) -> list[tuple[Any, Any]]:
        own = self._measured.evaluate(orbits)
        found = zip(*(item.measured.evaluate(orbits) for item in self._references), strict=True)
        known = zip(*(r.true.evaluate(orbits) for r in self._references if r.true), strict=True)
        return [self._corrected(*parts) for parts in zip(orbits, own, found, known, strict=True)]

    def _corrected(self, orbit: Orbit, own: Any, found: Any, known: Any) -> tuple[Any, Any]:
        value, error = (np.array(part, float).ravel() for part in own)
        if orbit.weight and (live := np.flatnonzero(error)).size:
            # Each has a row for each entry that varies, and a column for each reference.
            (values, errors), (true, doubts) = (
                np.moveaxis(np.reshape(table, (len(table), 2, -1)), 0, -1)[:, live]
                for table in (found, known)
            )
            noise = errors**2 + (self._share * doubts) ** 2
            value[live], error[live] = self._fit(
                orbit, value[live], error[live], values, noise, true
            )
        return value.reshape(np.shape(own[0])), error.reshape(np.shape(own[0]))

    def _fit(
        self,
        orbit: Orbit,
        value: np.ndarray,
        error: np.ndarray,
        values: np.ndarray,
        noise: np.ndarray,
        true: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the true values that best explain `value`, and their errors."""
        share = min(self._share, 1.0) ** (orbit.weight / 2)
        size = share * max(orbit.weight / 2, 1)
        by_angle = (size * self._spread) ** 2
        by_orbit = size**2 * ((_ORBIT_SPREAD * math.log(self._share)) ** 2 + self._share_error**2)
        left = values - share * true
        # An orbit's offset is that of one string, averaged like the noise of one shot, but for a
        # shared part. Of the strings with free letters, few are near enough to share it.
        shared = _SHARED / max(orbit.placements(self._measured.graph.num_nodes), 1)
        by_offset = np.maximum(
            self._offsets[orbit.weight % 2] * ((1 - shared) * self._shots * error**2 + shared),
            np.mean(left**2 - noise - (by_angle + by_orbit) * true**2, axis=1),
        )[:, None]
        among, towards = self._kernel[:-1, :-1], self._kernel[-1, :-1]
        products = true[:, :, None] * true[:, None]
        matrix = by_offset[..., None] * among + (by_orbit + by_angle * among) * products
        matrix += (noise[..., None] + 1e-18) * np.eye(len(among))
        # The covariance with the references' values is `fixed`, plus `scaled` times the truth.
        fixed, scaled = by_offset * towards, (by_orbit + by_angle * towards) * true
        solved = np.linalg.solve(matrix, np.stack([left, fixed, scaled], axis=-1))
        slope = np.maximum(share + (scaled * solved[..., 0]).sum(axis=1), share / 4)
        best = np.clip((value - (fixed * solved[..., 0]).sum(axis=1)) / slope, -1, 1)[:, None]
        told = ((fixed + best * scaled) * (solved[..., 1] + best * solved[..., 2])).sum(axis=1)
        unknown = np.maximum((by_offset + (by_angle + by_orbit) * best**2)[:, 0] - told, 0)
        return best[:, 0], np.minimum(np.sqrt(unknown + error**2) / slope, 1)


def _distances(reference: Audit, angles: list[np.ndarray]) -> np.ndarray:
    """Return, for each two sets of angles, by how many radians a typical qubit's gates differ."""
    program = reference.encoding.program(reference.measured.graph)
    columns = []
    for step in program.operations:
        parts = [(step.angle, s) for s in step.terms] if isinstance(step, Rotation) else step.parts
        for angle, strings in parts:
            size = len(strings.letters) * (strings.coefficients**2).sum() / program.num_qubits
            columns.append([2 * math.sqrt(size) * angle.value(params) for params in angles])
    points = np.reshape(columns, (-1, len(angles))).T
    return np.linalg.norm(points[:, None] - points, axis=2) / math.sqrt(max(len(columns), 1))


def _surprise(covariance: np.ndarray, columns: np.ndarray) -> float:
    """Return minus twice the log-likelihood of independent Gaussian columns, but for a constant."""
    fit = (columns * np.linalg.solve(covariance, columns)).sum()
    return float(fit + columns.shape[1] * np.linalg.slogdet(covariance)[1])
