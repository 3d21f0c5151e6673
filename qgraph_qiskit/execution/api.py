"""The entry points: `sample`, `plan`, `submit`, `open_run` and `sample_circuits`."""

import os
from collections.abc import Iterable
from typing import Any

from qiskit import QuantumCircuit

from qgraph_qiskit.encoding import Encoding
from qgraph_qiskit.execution.runs.preview import Plan, preview
from qgraph_qiskit.execution.runs.request import DEFAULT_STORE, StoreLike, make_request, reopen
from qgraph_qiskit.execution.runs.run import Run
from qgraph_qiskit.execution.runs.store import FolderStore
from qgraph_qiskit.execution.tasks import circuit_tasks, graph_tasks
from qgraph_qiskit.measurement import Shots


def sample(
    enc: Encoding,
    graphs: Any,
    params: Any = None,
    shots: int = 4096,
    backend: Any = "aer",
    seed: Any = None,
    store: StoreLike = None,
    executions_per_job: int | None = None,
    mitigate_readout: bool | None = None,
    *,
    twirling: bool | str = False,
    dynamical_decoupling: bool | str = False,
    placements: int = 1,
    mode: str = "job",
    budget: float | None = None,
    timeout: float | None = None,
    progress: bool | None = None,
) -> list[Shots]:
    """Measure the encoding of each graph in the Z basis.

    Every graph is checked and compiled before the first job is sent.

    Args:
        enc: The encoding.
        graphs: Graphs of any sizes, or one graph.
        params: One vector of angles, one row for each graph, or None for the defaults.
        shots: For each graph. Twirling rounds them up.
        backend: "aer", "native" (the exact engine), a device's name ("FakeBoston", or
            "ibm_boston" from the saved account), a `BackendV2`, a Runtime `Session` or `Batch`,
            a `BaseSamplerV2`, or `rehearsal(device)`.
        seed: Repeats a simulated run exactly. Each graph's shots are independent either way.
        store: A folder that keeps jobs and shots, so that the same call again sends only what
            is missing. True is `qgraph_runs`, the default for real devices; False is none.
        executions_per_job: The most circuits times shots in a job, calibration included.
        mitigate_readout: Whether to calibrate the measured qubits in each job, for `estimate`
            to correct with. By default on for devices and their fakes.
        twirling: True for gates and measurements, or "measure" for measurements alone.
        dynamical_decoupling: True, or a sequence: "XX", "XpXm" (as True) or "XY4".
        placements: Over how many different placements on the device to share the shots.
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
    request = make_request(
        graph_tasks(enc, graphs, params),
        backend,
        shots=shots,
        seed=seed,
        store=store,
        executions_per_job=executions_per_job,
        mitigate_readout=mitigate_readout,
        twirling=twirling,
        dynamical_decoupling=dynamical_decoupling,
        placements=placements,
        mode=mode,
        budget=budget,
        progress=progress,
    )
    return Run(request).begin().result(timeout)


def plan(
    enc: Encoding,
    graphs: Any,
    params: Any = None,
    shots: int = 4096,
    backend: Any = "aer",
    seed: Any = None,
    store: StoreLike = None,
    executions_per_job: int | None = None,
    mitigate_readout: bool | None = None,
    **options: Any,
) -> Plan:
    """Return what `sample` would send and cost with the same arguments. Nothing is sent.

    Example:
        >>> import networkx as nx, qgraph_qiskit as qg
        >>> preview = plan(qg.qaoa(1), [nx.path_graph(4)] * 3, shots=1000, backend="FakeManila")
        >>> preview.num_jobs, preview.executions
        (1, 5000)
    """
    tasks = graph_tasks(enc, graphs, params)
    options.pop("timeout", None)
    options.update(executions_per_job=executions_per_job, mitigate_readout=mitigate_readout)
    return preview(make_request(tasks, backend, shots=shots, seed=seed, store=store, **options))


def submit(
    enc: Encoding,
    graphs: Any,
    params: Any = None,
    shots: int = 4096,
    backend: Any = "aer",
    seed: Any = None,
    store: StoreLike = None,
    executions_per_job: int | None = None,
    mitigate_readout: bool | None = None,
    **options: Any,
) -> Run:
    """Start what `sample` would do with the same arguments, and return without waiting.

    On an IBM device it returns once every job is queued, and the process may then exit. Other
    backends run on a thread of this process.

    Example:
        >>> import networkx as nx, qgraph_qiskit as qg
        >>> run = submit(qg.qaoa(1), [nx.path_graph(3)], shots=100)
        >>> run.result()[0].num_shots, run.status()
        (100, done: 100 of 100 shots; jobs: 1 done)
    """
    tasks = graph_tasks(enc, graphs, params)
    options.update(executions_per_job=executions_per_job, mitigate_readout=mitigate_readout)
    request = make_request(tasks, backend, shots=shots, seed=seed, store=store, **options)
    return Run(request).begin(background=True)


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
    return Run(reopen(FolderStore(store), run, backend, progress))


def sample_circuits(
    circuits: Iterable[QuantumCircuit],
    shots: int = 4096,
    backend: Any = "aer",
    seed: Any = None,
    store: StoreLike = None,
    *,
    timeout: float | None = None,
    **options: Any,
) -> list[Shots]:
    """Do as `sample` does for any bound, measured circuits; column i is classical bit i.

    They are compiled by Qiskit's level-3 preset, unless already laid out for the whole device.

    Example:
        >>> circuit = QuantumCircuit(2)
        >>> _ = circuit.x(1)
        >>> circuit.measure_all()
        >>> sample_circuits([circuit], shots=2)[0].bits.tolist()
        [[0, 1], [0, 1]]
    """
    if options.get("placements", 1) != 1:
        raise ValueError("placements applies to graphs, not to circuits.")
    # The exact engine works from encodings; for plain circuits Aer gives the same distribution.
    backend = "aer" if isinstance(backend, str) and backend == "native" else backend
    tasks = circuit_tasks(circuits)
    request = make_request(tasks, backend, shots=shots, seed=seed, store=store, **options)
    return Run(request).begin().result(timeout)
