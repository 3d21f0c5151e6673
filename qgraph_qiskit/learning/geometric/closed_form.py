"""Depth-one models on a whole batch at once, in time and memory that follow its edges.

Torch differentiates the linear maps from parameters and inputs to gates, and from the values of
nodes and edges to observables. `CoupledState` does the rest.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from qgraph_qiskit._util.cache import Memo
from qgraph_qiskit.encoding import Pulse
from qgraph_qiskit.learning.geometric.tables import Tables
from qgraph_qiskit.model import Model
from qgraph_qiskit.simulation.network import Links
from qgraph_qiskit.simulation.network.coupled import CoupledState, near_pairs
from qgraph_qiskit.symmetry import Orbit

# An orbit with what multiplies it: numbers, and the names of parameters.
Term = tuple[Orbit, tuple[float | str, ...]]
# Commuting one-qubit terms, with their letter.
Turn = tuple[str, list[Term]]

_ALL_PAIRS = Orbit("Z[i] Z -> i"), Orbit("Z^2")
_EDGE_PAIRS = Orbit("Z[i] Z[j] -> i,j")


class ClosedForm:
    """A model as one-qubit turns, one layer of ZZ couplings and more turns, with local outputs."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.before: list[Turn] = []
        self.couplings: list[Term] = []
        self.after: list[Turn] = []
        self.inputs: set[tuple[str, int]] = set()
        exact = model.is_exact and model.options.get("engine") is None
        self.applies = exact and self._read_layers() and all(map(_is_local, model.readout.orbits))
        for orbit in model.readout.orbits:
            self._note(orbit)

    def __call__(self, tables: Tables, params: torch.Tensor) -> list[torch.Tensor] | None:
        """Return the graph, node and edge outputs, or None to leave the batch to the `Model`."""
        if not (self.applies and tables.sizes.all() and params.isfinite().all()):
            return None
        columns = {key: tables.column(*key) for key in self.inputs}
        if any(column is None for column in columns.values()):
            return None
        values = dict(zip(self.model.param_names, params.to("cpu", torch.double), strict=True))
        run, readout = _Run(self, tables, columns, values), self.model.readout
        found = {orbit: run.value(orbit) for orbit in readout.orbits}
        outputs: list[list[Any]] = [[], [], []]
        for observable, order in zip(readout.observables, readout.orders, strict=True):
            if isinstance(observable, str):
                outputs[order].append(found[Orbit(observable)])
            else:
                terms = (values.get(c, c) * found[Orbit(o)] for o, c in observable.items())
                outputs[order].append(sum(terms))
        lengths = len(tables.sizes), len(tables.members), tables.arcs.shape[1]
        return [
            torch.stack(parts, dim=1).to(params) if parts else params[:0].expand(length, 0)
            for parts, length in zip(outputs, lengths, strict=True)
        ]

    def _read_layers(self) -> bool:
        encoding = self.model.encoding
        for k, layer in enumerate(encoding.layers):
            if isinstance(layer, Pulse) or len({o.letters[:1] for o, _ in layer.terms}) > 1:
                return False
            for orbit, coefficient in layer.terms:
                term = orbit, (f"angle[{k}]" if layer.angle is None else layer.angle, coefficient)
                self._note(orbit)
                turns = self.after if self.couplings else self.before
                if _on_nodes(orbit):
                    if not turns or turns[-1][0] != orbit.letters:
                        turns.append((orbit.letters, []))
                    turns[-1][1].append(term)
                elif _on_edges(orbit) and orbit.weight == 2 and {*dict(self.after)} <= {"Z"}:
                    self.couplings.append(term)
                else:
                    return False
        return not encoding.initial_state.weights

    def _note(self, orbit: Orbit) -> None:
        if orbit.input:
            self.inputs.add((orbit.input, len(orbit.input_indices)))


def _on_nodes(orbit: Orbit) -> bool:
    """Whether it is one letter on every node, perhaps weighted by a node input."""
    alone = orbit.num_indices + sum(orbit.counts) == 1 and orbit.input_indices in ((), (0,))
    return orbit.weight == 1 and alone and orbit.order < 2


def _on_edges(orbit: Orbit) -> bool:
    """Whether it is ZZ or one letter on every arc of an edge input."""
    pinned = (orbit.weight == 1 or orbit.pins == "ZZ") and not any(orbit.counts)
    outputs = orbit.output_indices in ((), (0,), (1,), (0, 1))
    return orbit.input_indices == (0, 1) and orbit.num_indices == 2 and pinned and outputs


def _is_local(orbit: Orbit) -> bool:
    return _on_nodes(orbit) or _on_edges(orbit) or orbit in (*_ALL_PAIRS, _EDGE_PAIRS)


class _Wiring:
    """What follows from `edge_index` alone. An edge's two arcs are the rows 2e and 2e + 1."""

    def __init__(self, size: int, arcs: np.ndarray) -> None:
        proper = arcs[0] != arcs[1]
        self.links, edges = Links.of_arcs(size, arcs[:, proper].T)
        # Loops go to one more row, which always reads zero.
        self.rows = np.full(len(proper), 2 * len(self.links.edges))
        self.rows[proper] = 2 * edges + (arcs[0] > arcs[1])[proper]
        self.ends = [self.links.edges.take(k, 1).ravel() for k in ([0, 1], [1, 0])]
        self.size = 1000 + 8 * size + 100 * len(proper)


# Training comes back to its batches.
_WIRINGS: Memo[_Wiring] = Memo(lambda wiring: wiring.size)


class _Run:
    """One batch at one set of parameters."""

    def __init__(self, form: ClosedForm, tables: Tables, columns: dict, params: dict) -> None:
        self.form, self.tables, self.params = form, tables, params
        self.size, arcs = len(tables.members), tables.arcs
        wiring = _WIRINGS.get((self.size, arcs.tobytes()), lambda: _Wiring(self.size, arcs))
        links, self.count = wiring.links, 2 * len(wiring.links.edges)
        self.rows, self.members, *self.ends = map(
            torch.from_numpy, (wiring.rows, tables.members, *wiring.ends)
        )
        self.inputs = {
            name: column if order == 1 else _added(column, self.rows, self.count + 1)[:-1]
            for (name, order), column in columns.items()
        }
        angles = self._angles(form.couplings).expand(self.count)
        letter = "X" if form.model.encoding.initial_state.name == "+" else "Z"
        start, self.axes = self._turned(letter, form.before, 2), self._axes("Z")
        everywhere = any(orbit in _ALL_PAIRS for orbit in form.model.readout.orbits)
        self.vectors, self.spins, self.pairs, self.covariances = _Coupling.apply(
            angles.reshape(-1, 2).sum(dim=1), start, self.axes, links, everywhere
        )

    def value(self, orbit: Orbit) -> torch.Tensor:
        """Return an orbit's value for each graph, node or column of `edge_index`."""
        weights, outputs = self.inputs.get(orbit.input or ""), orbit.output_indices
        if orbit in _ALL_PAIRS:
            return self._all_pairs(orbit.order)
        if _on_nodes(orbit):
            values, groups = self._spins(orbit.letters), None if outputs else self.members
        else:
            values = self._on_arcs(orbit)
            groups = self.ends[outputs[0]] if outputs else self.members.take(self.ends[0])
            groups = None if len(outputs) == 2 else groups
        values = values if weights is None else values * weights
        sizes = torch.ones_like(values) if weights is None else weights.abs()
        if groups is not None:
            length = self.size if outputs else len(self.tables.sizes)
            values, sizes = _added(values, groups, length), _added(sizes, groups, length)
        values = _share(values, sizes) if self.form.model.normalize else values
        if len(outputs) == 2:
            return torch.nn.functional.pad(values, (0, 1)).gather(0, self.rows)
        return values

    def _on_arcs(self, orbit: Orbit) -> torch.Tensor:
        if orbit.weight == 2:
            return self.pairs
        return self._spins(orbit.letters).gather(0, self.ends[orbit.pins.index(orbit.letters)])

    def _all_pairs(self, order: int) -> torch.Tensor:
        spins, sizes = self._spins("Z"), torch.from_numpy(self.tables.sizes).double()
        others = _added(spins, self.members, len(sizes)).index_select(0, self.members) - spins
        values, terms = spins * others + self.covariances, (sizes - 1).take(self.members)
        if not order:
            values, terms = _added(values, self.members, len(sizes)) / 2, sizes * (sizes - 1) / 2
        return _share(values, terms) if self.form.model.normalize else values

    def _spins(self, letter: str) -> torch.Tensor:
        if letter == "Z":
            return self.spins
        return (self.vectors * self._axes(letter)).sum(dim=1)

    def _axes(self, letter: str) -> torch.Tensor:
        return self._turned(letter, self.form.after[::-1], -2)

    def _turned(self, letter: str, turns: Sequence[Turn], factor: int) -> torch.Tensor:
        """Return an axis for each node, after turning it by `factor` times each layer's angles."""
        vector: Any = [float(letter == name) for name in "XYZ"]
        for about, terms in turns:
            angle, k = factor * self._angles(terms), "XYZ".index(about)
            cos, sin, a, b = angle.cos(), angle.sin(), vector[k - 2], vector[k - 1]
            vector[k - 2] = _combination((a, cos), (-b, sin))
            vector[k - 1] = _combination((a, sin), (b, cos))
        parts = [torch.as_tensor(part, dtype=torch.double) for part in vector]
        return torch.stack(torch.broadcast_tensors(*parts), dim=-1).expand(self.size, 3)

    def _angles(self, terms: Sequence[Term]) -> torch.Tensor:
        pairs = []
        for orbit, factors in terms:
            time, coefficient = (self.params.get(factor, factor) for factor in factors)
            weights = self.inputs.get(orbit.input or "", 1.0)
            pairs.append((weights, _combination((coefficient, time))))
        return torch.as_tensor(_combination(*pairs), dtype=torch.double)


def _combination(*pairs: tuple[Any, Any]) -> Any:
    """Return a sum of products. On small batches each operation counts, so 0 and 1 take none."""
    parts = [
        value if isinstance(scale, float) and scale == 1 else scale * value
        for scale, value in pairs
        if not isinstance(scale, float) or scale
    ]
    return sum(parts[1:], parts[0]) if parts else 0.0


def _added(values: torch.Tensor, groups: torch.Tensor, length: int) -> torch.Tensor:
    return values.new_zeros(length).scatter_add(0, groups, values)


def _share(values: torch.Tensor, sizes: torch.Tensor) -> torch.Tensor:
    """Normalise. Where there is no term, the value and its derivatives are zero."""
    return values / torch.where(sizes > 0, sizes, torch.inf)


class _Coupling(torch.autograd.Function):
    """Gives Bloch vectors, each node's Z, each arc's ZZ and, if asked, sums of covariances."""

    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> tuple[torch.Tensor, ...]:
        angles, start, axes = (
            np.array(part.numpy(force=True), order="C") for part in arguments[:3]
        )
        links, everywhere = arguments[3:]
        state = CoupledState(links, angles, start)
        vectors, pairs = state.values(links.edges, axes)
        spins, sums = np.einsum("ij,ij->i", vectors, axes), np.zeros(len(axes))
        for near in near_pairs(links) if everywhere else ():
            covariances = state.values(near, axes)[1] - spins[near[:, 0]] * spins[near[:, 1]]
            sums += np.bincount(near.ravel(), covariances.repeat(2), len(sums))
        ctx.kept = state, links, axes, vectors, spins
        return tuple(map(torch.from_numpy, (vectors, spins, pairs.repeat(2), sums)))

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, *slopes: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        state, links, axes, vectors, spins = ctx.kept
        d_vectors, d_spins, d_arcs, d_sums = (np.array(part.numpy(), order="C") for part in slopes)
        totals, unused = [0.0] * 3, np.zeros_like(axes)
        for near in near_pairs(links) if d_sums.any() else ():
            (i, j), weights = near.T, d_sums[near[:, 0]] + d_sums[near[:, 1]]
            d_spins -= np.bincount(i, weights * spins[j], len(spins))
            d_spins -= np.bincount(j, weights * spins[i], len(spins))
            totals = list(map(np.add, totals, state.pull(near, axes, unused, weights)))
        d_vectors += d_spins[:, None] * axes
        parts = state.pull(links.edges, axes, d_vectors, d_arcs[::2] + d_arcs[1::2])
        d_angles, d_start, d_axes = map(np.add, totals, parts)
        d_axes += d_spins[:, None] * vectors
        return (*map(torch.from_numpy, (d_angles, d_start, d_axes)), None, None)
