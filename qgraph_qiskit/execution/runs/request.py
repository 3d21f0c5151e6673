"""From a call to its `Run`, and from a store back to one."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from qgraph_qiskit._util.memory import fits
from qgraph_qiskit.encoding import Encoding
from qgraph_qiskit.execution.backends.base import Backend
from qgraph_qiskit.execution.backends.resolve import at_address, resolve
from qgraph_qiskit.execution.backends.runner import Runner
from qgraph_qiskit.execution.options import ROUTING, Options
from qgraph_qiskit.execution.orbits import for_estimator, in_bases, read_orbits
from qgraph_qiskit.execution.runs.keys import Keys
from qgraph_qiskit.execution.runs.ledger import Ledger
from qgraph_qiskit.execution.runs.results import Results
from qgraph_qiskit.execution.runs.run import Run
from qgraph_qiskit.execution.runs.store import DEFAULT_STORE, FolderStore, MemoryStore
from qgraph_qiskit.execution.tasks import Task, digest
from qgraph_qiskit.graphs import Graph
from qgraph_qiskit.hardware import check_size
from qgraph_qiskit.symmetry import Orbit
from qgraph_qiskit.symmetry.operators import orbits_from_dict, orbits_to_dict
from qgraph_qiskit.symmetry.orbit import as_orbits, check_inputs

_STORED = ("position", "shift", "key", "ranges", "mitigations")


def make_run(
    tasks: Sequence[Task],
    options: Options,
    *,
    orbits: Any = None,
    normalize: bool = True,
    former: Callable[[], list[Any]] | None = None,
    record: bool = True,
) -> Run:
    """Find the backend and key the tasks. Nothing is sent.

    Args:
        tasks: One for each result.
        options: Those of the call.
        orbits: If given, the results are their `Estimates` in place of `Shots`.
        normalize: Whether those estimates are normalised.
        former: Gives the tasks' identities in a store of version 1, where those differ.
        record: Whether to check everything and write the run to its store. A preview does not.
    """
    runner = resolve(options)
    backend = runner.backend
    if orbits is not None:
        orbits = tuple(dict.fromkeys(as_orbits(orbits)))
        check_inputs(orbits, [task.graph for task in tasks if task.graph])
        # Choosing the bases of a graph that is far too large would take long.
        for task in tasks:
            if backend.device and task.graph and task.num_bits > backend.device.num_qubits:
                check_size(task.graph, backend.device)
    _check_suited(backend, options, orbits)
    options = _settled(options, backend)
    place = backend.paid if options.store is None else options.store
    folder = DEFAULT_STORE if isinstance(place, bool) else place
    ledger = Ledger(store := MemoryStore() if place is False else FolderStore(folder))
    if record and ledger.damaged:
        # The keys depend on what the store holds.
        runner.audit(ledger)
    keys = Keys(options, backend, list(ledger.stored.values()))
    tasks = _keyed(tasks, orbits, keys, backend, former)
    reading = None if orbits is None else {**orbits_to_dict(orbits), "normalize": normalize}
    run = Run(
        tasks,
        options,
        ledger,
        run_id=digest([[task.key for task in tasks], options.shots, reading])[:12],
        connect=lambda: runner,
        remote=backend.remote,
        read=_reader(tasks, reading),
    )
    if record:
        _check_memory(run)
        run.prepare()
    if record and isinstance(store, FolderStore):
        with suppress(OSError if run.complete() else ()):  # type: ignore[arg-type]
            store.create()
            store.write_run(run.id, {**_described(run), "reading": reading})
    return run


def sampling_identity(**given: Any) -> list[Any]:
    """Return what shapes the shots under these options of `sample`, as plain JSON data."""
    options = Options.of(**given)
    backend = resolve(options).backend
    options, named = _settled(options, backend), dict(options.mitigate)
    readout = named.pop("readout", backend.noisy)
    shaping = [options.shots, options.seed, readout, options.placements]
    return [backend.identity(), *shaping, *sorted(named.items()), *options.routing.items()]


def _settled(options: Options, backend: Backend) -> Options:
    """Fill in what the backend decides."""
    return replace(
        options,
        seed=backend.seed if options.seed is None else options.seed,
        placements=options.placements if backend.device else 1,
        **({} if backend.device else ROUTING),
    )


def reopen(store: FolderStore, run_id: str | None, backend: Any, progress: bool | None) -> Run:
    """Rebuild a run from its store."""
    data = store.read_run(run_id)
    options, origin = Options.of(**data["settings"], progress=progress), data["origin"]
    name, variant, runtime_options = origin["backend"]
    encodings = [Encoding.from_dict(item) for item in data["encodings"]]
    graphs = [Graph.from_dict(item) for item in data["graphs"]]
    tasks = [_rebuilt(item, encodings, graphs) for item in data["tasks"]]

    def connect() -> Runner:
        if backend is None and not origin["address"]:
            raise ValueError(f"{name} cannot be found by name. Pass it to open_run as backend=.")
        given = at_address(origin["address"]) if backend is None else backend
        runner = resolve(replace(options, backend=given))
        found = runner.backend
        # Version 1 did not tell the variants of an IBM device apart.
        if found.name != name or (found.variant != variant and not data.get("any_variant")):
            raise ValueError(
                f"This run belongs to {name}, and cannot go on with {found.name}. "
                "Pass its own backend to open_run."
            )
        # The rest of the shots are twirled and decoupled as the first were.
        found.options.update(runtime_options)
        return runner

    read = _reader(tasks, data["reading"])
    details = {"run_id": data["id"], "connect": connect, "remote": origin["remote"], "read": read}
    return Run(tasks, options, Ledger(store), **details)


def _check_suited(backend: Backend, options: Options, orbits: Any) -> None:
    if options.budget is not None and backend.device is None and not backend.simulated:
        raise ValueError(f"A budget needs a device, but {backend.name} does not tell its own.")
    if not backend.estimates:
        return
    if orbits is None:
        raise TypeError(f"{backend.name} is an estimator and gives no shots. Pass its device.")
    for name in (name for name, chosen in options.mitigate.items() if chosen):
        raise ValueError(
            f"Nothing can be added to the estimates of {backend.name}. Pass its device, or "
            f"mitigate_{name}=False."
        )
    if options.placements != 1:
        raise ValueError("placements applies to a device, not to an estimator.")


def _check_memory(run: Run) -> None:
    """The shots are held twice: job by job, and joined."""
    size = 2 * run.options.shots * sum(-(-task.num_bits // 8) for task in run.tasks)
    if not fits(size):
        raise ValueError(
            f"{run.total_shots:,} shots would take {size / 2**30:,.1f} GiB of memory, more than is "
            "available. Ask for fewer shots, or for fewer graphs at a time."
        )


def _keyed(
    tasks: Sequence[Task],
    orbits: Sequence[Orbit] | None,
    keys: Keys,
    backend: Backend,
    former: Callable[[], list[Any]] | None,
) -> list[Task]:
    """Key the tasks, in each basis, unless jobs of version 1 hold what was asked of them."""
    if orbits is None:
        wanted = keys.keyed(tasks)
    elif backend.estimates:
        wanted = keys.keyed([for_estimator(task, orbits) for task in tasks])
    else:
        wanted = keys.keyed(in_bases(tasks, orbits))
    if not keys.has_version1:
        return wanted
    identities = former() if former else [task.identity() for task in tasks]
    if orbits is not None:
        # Only an estimator could send the rest of these, and none took so many strings.
        tasks = [
            for_estimator(task, orbits) if _few_strings(task, orbits) else task for task in tasks
        ]
        tasks = tasks if backend.estimates else [replace(task, program=None) for task in tasks]
        labels = [task.strings.paulis.to_labels() if task.strings else None for task in tasks]
        identities = [own and [*i, *own] for i, own in zip(identities, labels, strict=True)]
    begun = {task.result for task in wanted if task.key in keys.held}
    found = keys.of_version1(tasks, identities)
    older = {task.result: task for task in found if task.result not in begun}
    kept = [task for task in wanted if task.result not in older]
    return sorted([*kept, *older.values()], key=lambda task: task.result)


def _few_strings(task: Task, orbits: Sequence[Orbit]) -> bool:
    sizes = (len(o.assignments(task.graph)[1]) * o.placements(task.num_bits) for o in orbits)
    return sum(sizes) <= 10**6


def _reader(tasks: Sequence[Task], reading: Any) -> Callable[[Results], list[Any]]:
    if reading is None:
        return lambda results: [results.shots(task) for task in tasks]
    orbits = orbits_from_dict(reading)
    return lambda results: read_orbits(tasks, orbits, results, normalize=reading["normalize"])


def _described(run: Run) -> dict[str, Any]:
    """Return what `reopen` needs. It holds no credential, and nothing compiled."""
    encodings: dict[Encoding, int] = {}
    graphs: dict[int, tuple[int, Graph]] = {}
    tasks = []
    for task in run.tasks:
        item = {name: getattr(task, name) for name in _STORED}
        if task.encoding and task.graph and not (task.shift or task.strings):
            item["encoding"] = encodings.setdefault(task.encoding, len(encodings))
            item["graph"] = graphs.setdefault(id(task.graph), (len(graphs), task.graph))[0]
            item |= {"params": task.params.tolist(), "basis": task.basis}
        tasks.append(item)
    backend = run.runner.backend
    origin = {"backend": backend.identity(), "address": backend.address, "remote": backend.remote}
    return {
        "settings": run.options.to_dict(),
        "origin": origin,
        "encodings": [encoding.to_dict() for encoding in encodings],
        "graphs": [graph.to_dict() for _, graph in graphs.values()],
        "tasks": tasks,
    }


def _rebuilt(item: dict[str, Any], encodings: list[Encoding], graphs: list[Graph]) -> Task:
    kept = {**item, "ranges": tuple(item["ranges"]), "mitigations": tuple(item["mitigations"])}
    if "encoding" in item:
        encoding, graph = encodings[item["encoding"]], graphs[item["graph"]]
        program = encoding.program(graph).in_basis(item["basis"])
        kept |= {"encoding": encoding, "graph": graph, "program": program}
        kept["params"] = encoding.check_params(item["params"])
    return Task(**kept)
