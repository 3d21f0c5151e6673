"""What a run would send and cost."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from qgraph_qiskit.encoding import ISING
from qgraph_qiskit.execution.backends.base import Circuit
from qgraph_qiskit.execution.forecasting.precision import Precision, precision_of
from qgraph_qiskit.execution.runs.budget import needed_seconds, resource_units
from qgraph_qiskit.execution.runs.run import Run
from qgraph_qiskit.measurement.moments import edge_list
from qgraph_qiskit.symmetry import Orbit

_COLUMNS = ["graph", "two_qubit_count", "two_qubit_depth", "fidelity", "signal"]
_SHOWN = 20


@dataclass(frozen=True)
class GraphPlan:
    """One graph's circuit; the worst of its placements. Costs are None without a device.

    Attributes:
        fidelity: The chance that nothing errs anywhere, which falls with the size of the graph
            even where `signal` does not.
    """

    graph: str
    two_qubit_count: int | None
    two_qubit_depth: int | None
    fidelity: float | None
    _circuits: tuple[Circuit, ...] = field(repr=False, compare=False)
    _device: Any = field(repr=False, compare=False)

    @cached_property
    def signal(self) -> float | None:
        """The share of nodes' Z and edges' ZZ that gate noise and waiting are forecast to leave."""
        if self._device is None:
            return None
        from qgraph_qiskit.hardware.noise import NoiseModel, signal_kept  # Loads Numba.
        from qgraph_qiskit.hardware.noise.steps import to_steps

        noise = NoiseModel.from_backend(self._device)
        shares = [
            signal_kept(to_steps(item.circuit, noise), edge_list(item.task.graph))
            for item in self._circuits
            if item.task and item.task.graph and not item.observables
        ]
        return min(shares, default=None)


@dataclass(frozen=True, repr=False)
class Plan:
    """A preview of a run. It prints as a table.

    Attributes:
        num_jobs: The jobs that would be sent now.
        shots: The shots of the graphs in those jobs.
        executions: Those, with calibration shots and what twirling adds by rounding up.
        stored_shots: Shots that the store holds or awaits, and that are not sent again.
        qpu_seconds: The estimated QPU time of the jobs.
        billed_seconds: The least budget that would admit them: whole seconds for each job and,
            in a Runtime session, the time to prepare and upload it.
        spent_seconds: What the run's earlier jobs have used or reserved.
        spent_resource_units: What those that have ended were billed, if IBM has told it for all.
        dry_run_seconds: With `dry_run`, the QPU time of the jobs by IBM, if it tells that.
        dry_run_resource_units: Likewise, their price.
        graphs: One row for each graph, and for each basis that it is measured in.
    """

    backend: str
    num_jobs: int
    shots: int
    executions: int
    stored_shots: int
    qpu_seconds: float
    billed_seconds: float
    spent_seconds: float
    budget: float | None
    graphs: tuple[GraphPlan, ...]
    _run: Run = field(repr=False, compare=False)
    spent_resource_units: float | None = None
    dry_run_seconds: float | None = None
    dry_run_resource_units: float | None = None

    @property
    def within_budget(self) -> bool:
        """Whether `sample` would accept the run."""
        return (
            self.budget is None
            or not self.num_jobs
            or self.billed_seconds <= self.budget - self.spent_seconds
        )

    def for_precision(self, precision: float, orbit: Orbit | str = ISING) -> Precision:
        """Return the shots and seconds that give an orbit this standard error on every graph.

        The orbit is normalised, and is estimated with the mitigations of this run.

        Example:
            >>> import networkx as nx, qgraph_qiskit as qg
            >>> preview = qg.plan(qg.qaoa(1), nx.cycle_graph(12), [0.2, -0.4], backend="FakeBoston")
            >>> preview.for_precision(0.005)
            For ±0.005 in 'x[i,j] Z[i] Z[j]': ... shots of each graph (... executions), about ... s
        """
        return precision_of(self._run, [row._circuits for row in self.graphs], precision, orbit)

    def to_dataframe(self) -> Any:
        """Return the rows of `graphs`."""
        return _frame(self.graphs)

    def __repr__(self) -> str:
        if not self.qpu_seconds:
            return self._summary()
        table = _frame(self.graphs[:_SHOWN]).to_string(index=False, float_format="%.3g".__mod__)
        more = len(self.graphs) - _SHOWN
        return f"{self._summary()}\n{table}" + f"\nand {more:,} more in to_dataframe()" * (more > 0)

    def _summary(self) -> str:
        lines = [
            f"{self.backend}: {self.num_jobs} job{'s' * (self.num_jobs != 1)} to send, "
            f"{self.shots:,} shots ({self.executions:,} executions); "
            f"{self.stored_shots:,} shots stored or in flight"
        ]
        if self.qpu_seconds:
            lines.append(
                f"About {self.qpu_seconds:.1f} s of QPU time; "
                f"needs a budget of {self.billed_seconds + self.spent_seconds:.1f} s"
            )
        if self.spent_resource_units is not None:
            lines.append(f"{self.spent_resource_units:.3g} resource units are spent")
        told = {"s": self.dry_run_seconds, "resource units": self.dry_run_resource_units}
        if figures := [f"{value:.3g} {unit}" for unit, value in told.items() if value is not None]:
            low = (self.dry_run_seconds or 0.0) > self.billed_seconds
            advice = ": MORE than estimated, so budget for that" * low
            lines.append(f"IBM's dry run gives {', '.join(figures)}{advice}")
        if self.budget is not None:
            lines.append(
                f"{'Within' if self.within_budget else 'OVER'} the budget of {self.budget:g} s"
            )
        return "\n".join(lines)


def _frame(rows: tuple[GraphPlan, ...]) -> Any:
    import pandas as pd

    return pd.DataFrame([[getattr(row, name) for name in _COLUMNS] for row in rows], None, _COLUMNS)


def preview(run: Run, *, dry_run: bool = False) -> Plan:
    """Compile a run and total its jobs, without writing to its store."""
    backend = run.runner.backend
    if dry_run and not backend.remote:
        raise ValueError(f"dry_run asks IBM's service, and needs its device, got {backend.name}.")
    circuits = run.circuits([t for t in run.tasks if t.ranges and (t.program or t.circuit)])
    # A fake device is also a stand-in for previewing sizes that it could never simulate.
    jobs = run.missing_jobs(check=backend.remote or backend.device is None)
    rows = []
    for task, placed in circuits.items():
        costs = [circuit.cost for circuit in placed if circuit.cost]
        rows.append(
            GraphPlan(
                task.title,
                max((cost.two_qubit_count for cost in costs), default=None),
                max((cost.two_qubit_depth for cost in costs), default=None),
                min((cost.fidelity for cost in costs), default=None),
                tuple(placed),
                backend.device,
            )
        )
    shots = sum(stop - start for job in jobs for _, start, stop in job.spans())
    told = run.runner.dry_run(jobs) if dry_run and jobs else None  # type: ignore[attr-defined]
    return Plan(
        backend=backend.name,
        num_jobs=len(jobs),
        shots=shots,
        executions=sum(job.executions for job in jobs),
        stored_shots=run.total_shots - shots,
        qpu_seconds=sum(job.estimate for job in jobs),
        billed_seconds=needed_seconds(jobs, session=backend.session),
        spent_seconds=run.runner.spent(run.ledger.jobs),
        budget=run.options.budget,
        graphs=tuple(rows),
        _run=run,
        spent_resource_units=resource_units(run.ledger.jobs),
        dry_run_seconds=told and told.seconds,
        dry_run_resource_units=told and told.resource_units,
    )
