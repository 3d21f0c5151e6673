"""The entry points that preview, start and reopen runs."""

import os
from collections.abc import Iterable, Sequence
from typing import Any

from qiskit import QuantumCircuit

from qgraph_qiskit.encoding import Encoding
from qgraph_qiskit.execution.options import Options, StoreLike
from qgraph_qiskit.execution.runs.preview import Plan, preview
from qgraph_qiskit.execution.runs.request import make_run, reopen
from qgraph_qiskit.execution.runs.run import Run
from qgraph_qiskit.execution.runs.store import DEFAULT_STORE, FolderStore
from qgraph_qiskit.execution.tasks import circuit_tasks, graph_tasks
from qgraph_qiskit.measurement import Estimates, Shots
from qgraph_qiskit.symmetry.orbit import Orbits


def sample(
    encoding: Encoding | Sequence[Encoding],
    graphs: Any,
    params: Any = None,
    shots: int = 4096,
    backend: Any = "aer",
    seed: Any = None,
    store: StoreLike = None,
    executions_per_job: int | None = None,
    mitigate_readout: bool | None = None,
    **options: Any,
) -> list[Shots]:
    """Measure the encoding of each graph in the Z basis.

    Every graph is checked and compiled before the first job is sent.

    Args:
        encoding: One for all graphs, or a list with one for each. With one graph, a list gives
            that graph under each encoding.
        graphs: Graphs of any sizes, or one graph.
        params: One vector of angles, one row for each graph, or None for the defaults.
        shots: For each graph. Twirling rounds them up.
        backend: "aer", "native" (the exact engine), a device's name ("FakeBoston", or
            "ibm_boston" from the saved account), a `BackendV2`, a Runtime `Session` or `Batch`,
            a `BaseSamplerV2`, or `rehearsal(device)`.
        seed: Repeats a simulated run exactly. Each graph's shots are independent either way.
        store: A folder that keeps jobs and shots, so that the same call, or one for more
            shots, sends only what is missing. True is `qgraph_runs`, the default for real
            devices; False is none.
        executions_per_job: The most circuits times shots in a job, calibration included.
        mitigate_readout: Whether to calibrate the measured qubits in each job, for `estimate`
            to correct with. By default on for devices and their fakes.
        **options: See below. A misspelt one is refused.

    Keyword Args:
        mitigate_gates: Whether to twirl each circuit and also run it with its noise amplified, for
            `estimate` to remove gate noise with. By default on for devices and their fakes,
            unless `mitigate_readout` is False. With both, a shot takes at most two executions.
        twirling: Runtime's own: True for gates and measurements, or "measure" for measurements
            alone, which turns the default of `mitigate_gates` off.
        dynamical_decoupling: True, or a sequence: "XX", "XpXm" (as True) or "XY4".
        placements: Over how many different placements on the device to share the shots.
        initial_layout: The physical qubit on which each node starts. A graph of n nodes takes the
            first n.
        avoid_qubits: Physical qubits that no circuit may touch.
        route_for: Observables whose forecast error to minimise in routing, in place of the whole
            circuit's error.
        effort: Multiplies the length of the search for a short circuit.
        mode: "job", or "batch" or "session" to open one once everything is compiled.
        budget: The most seconds that the run may be billed, over all its resumptions.
        timeout: The most seconds to wait. The jobs go on.
        progress: Whether to show a bar. By default only in a terminal or a notebook.

    Returns:
        One `Shots` for each graph, in order.

    Example:
        >>> import networkx as nx, qgraph_qiskit as qg
        >>> graphs = [nx.path_graph(3), nx.cycle_graph(5)]
        >>> [shots.bits.shape for shots in sample(qg.qaoa(1), graphs, [0.2, 0.4], 100, seed=1)]
        [(100, 3), (100, 5)]
    """
    options.update(executions_per_job=executions_per_job, mitigate_readout=mitigate_readout)
    chosen = Options.of(shots=shots, backend=backend, seed=seed, store=store, **options)
    return make_run(graph_tasks(encoding, graphs, params), chosen).result(chosen.timeout)


def plan(
    encoding: Encoding | Sequence[Encoding],
    graphs: Any,
    params: Any = None,
    shots: int = 4096,
    backend: Any = "aer",
    seed: Any = None,
    store: StoreLike = None,
    executions_per_job: int | None = None,
    mitigate_readout: bool | None = None,
    *,
    orbits: Orbits | None = None,
    dry_run: bool = False,
    **options: Any,
) -> Plan:
    """Return what `sample` would send and cost with the same arguments. Nothing is sent.

    Given `orbits`, it previews `estimate_orbits` instead. With `dry_run`, IBM's service is asked to
    validate and price the jobs on its mock device, which is free and takes no shots.

    Example:
        >>> import networkx as nx, qgraph_qiskit as qg
        >>> preview = plan(qg.qaoa(1), [nx.path_graph(4)] * 3, shots=1000, backend="FakeManila")
        >>> preview.num_jobs, preview.executions
        (1, 5607)
    """
    options.update(executions_per_job=executions_per_job, mitigate_readout=mitigate_readout)
    chosen = Options.of(shots=shots, backend=backend, seed=seed, store=store, **options)
    tasks = graph_tasks(encoding, graphs, params)
    return preview(make_run(tasks, chosen, orbits=orbits, record=False), dry_run=dry_run)


def submit(
    encoding: Encoding | Sequence[Encoding],
    graphs: Any,
    params: Any = None,
    shots: int = 4096,
    backend: Any = "aer",
    seed: Any = None,
    store: StoreLike = None,
    executions_per_job: int | None = None,
    mitigate_readout: bool | None = None,
    *,
    orbits: Orbits | None = None,
    **options: Any,
) -> Run:
    """Start what `sample` would do with the same arguments, and return without waiting.

    On an IBM device it returns once every job is queued, and the process may then exit. Other
    backends run on a thread of this process. Given `orbits`, it starts `estimate_orbits` instead.

    Example:
        >>> import networkx as nx, qgraph_qiskit as qg
        >>> run = submit(qg.qaoa(1), [nx.path_graph(3)], shots=100)
        >>> run.result()[0].num_shots, run.status()
        (100, done: 100 of 100 shots; jobs: 1 done)
    """
    options.update(executions_per_job=executions_per_job, mitigate_readout=mitigate_readout)
    chosen = Options.of(shots=shots, backend=backend, seed=seed, store=store, **options)
    run = make_run(graph_tasks(encoding, graphs, params), chosen, orbits=orbits)
    run.start()
    return run


def open_run(
    store: str | os.PathLike[str] = DEFAULT_STORE,
    run: str | None = None,
    *,
    backend: Any = None,
    progress: bool | None = None,
) -> Run:
    """Reattach to a run, from any process.

    Args:
        store: The store's folder.
        run: The run's `id`; by default the one most recently asked for.
        backend: Needed only to go on with a backend that cannot be found by its name.
        progress: As for `sample`.
    """
    return reopen(FolderStore(store), run, backend, progress)


def sample_circuits(
    circuits: Iterable[QuantumCircuit],
    shots: int = 4096,
    backend: Any = "aer",
    seed: Any = None,
    store: StoreLike = None,
    **options: Any,
) -> list[Shots]:
    """Do as `sample` does for any bound, measured circuits; column i is classical bit i.

    They are compiled by `pass_manager`, unless already laid out for the whole device.

    Example:
        >>> circuit = QuantumCircuit(2)
        >>> _ = circuit.x(1)
        >>> circuit.measure_all()
        >>> sample_circuits([circuit], shots=2)[0].bits.tolist()
        [[0, 1], [0, 1]]
    """
    if options.get("placements", 1) != 1:
        raise ValueError("placements applies to graphs, not to circuits.")
    # The engines work from programs; for plain circuits Aer gives the same distribution.
    backend = "aer" if isinstance(backend, str) and backend == "native" else backend
    chosen = Options.of(shots=shots, backend=backend, seed=seed, store=store, **options)
    return make_run(circuit_tasks(circuits), chosen).result(chosen.timeout)


def estimate_orbits(
    encoding: Encoding | Sequence[Encoding],
    graphs: Any,
    params: Any,
    orbits: Orbits,
    *,
    normalize: bool = True,
    **options: Any,
) -> list[Estimates]:
    """Estimate orbits with any letters, one `Estimates` for each graph.

    Each graph is sampled in as many bases as its orbits need, with `shots` shots in each. The
    options are those of `sample`, and the backend may also be a `BaseEstimatorV2`.

    Example:
        >>> import networkx as nx, qgraph_qiskit as qg
        >>> (values,) = estimate_orbits(qg.qaoa(1), nx.path_graph(3), [0, 0], ["X"], shots=1000)
        >>> values["X"]
        1.0
    """
    tasks, chosen = graph_tasks(encoding, graphs, params), Options.of(**options)
    return make_run(tasks, chosen, orbits=orbits, normalize=normalize).result(chosen.timeout)
