"""One call of `sample`: its tasks, their keys, and the jobs that its missing shots need."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

from qgraph_qiskit._util.progress import progress_bar
from qgraph_qiskit.encoding import Encoding
from qgraph_qiskit.execution.backends.base import Job, Prepared, Runner, Traits
from qgraph_qiskit.execution.backends.resolve import is_session, rehearsal, resolve
from qgraph_qiskit.execution.circuits import outline, prepare
from qgraph_qiskit.execution.options import Settings
from qgraph_qiskit.execution.runs.ledger import Ledger
from qgraph_qiskit.execution.runs.packing import pack, split
from qgraph_qiskit.execution.runs.store import FolderStore, MemoryStore, Store
from qgraph_qiskit.execution.tasks import GraphTask, Task, digest, task_keys
from qgraph_qiskit.graphs import Graph

DEFAULT_STORE = "qgraph_runs"

StoreLike = str | os.PathLike[str] | bool | None


@dataclass(eq=False, kw_only=True)
class Request:
    """Tasks with their settings, backend and store.

    Attributes:
        tasks: Empty for a reopened run of circuits or estimates, which the store does not hold.
        connect: Makes the runner, which a run that is already complete never needs.
        origin: What `reopen` needs to know about the backend.
    """

    tasks: Sequence[Task]
    keys: list[str]
    settings: Settings
    store: Store
    connect: Callable[[], Runner]
    origin: dict[str, Any]
    progress: bool | None = None
    _prepared: dict[str, list[Prepared]] = field(default_factory=dict)

    @cached_property
    def runner(self) -> Runner:
        """The backend."""
        return self.connect()

    @cached_property
    def id(self) -> str:
        """Names the run within its store; the same for the same call."""
        return digest(self.keys)[:12]

    @property
    def in_session(self) -> bool:
        """Whether wall time is billed."""
        return self.origin["session"]

    def circuits(self, keys: Sequence[str]) -> dict[str, list[Prepared]]:
        """Return the circuits of these tasks, compiling each task once."""
        if keys and not self.tasks:
            raise RuntimeError("Only the call that started this run can send the rest: repeat it.")
        wanted = set(keys) - self._prepared.keys()
        if wanted:
            tasks = {t: key for t, key in zip(self.tasks, self.keys, strict=True) if key in wanted}
            traits = self.runner.traits
            if traits.device is None:
                # A graph that is far too large is refused before any circuit is built.
                self._check([outline(max(tasks, key=lambda task: task.num_bits))])
            with progress_bar(self.progress, len(tasks), "Compiling", "graphs") as bar:
                for task, circuits in prepare(list(tasks), traits, self.settings.placements):
                    self._prepared[tasks[task]] = circuits
                    bar.update()
        return {key: self._prepared[key] for key in keys}

    def missing_jobs(self, ledger: Ledger, *, check: bool = True) -> list[Job]:
        """Return the jobs for all shots that are neither in nor on their way, nor given up."""
        gaps = ledger.gaps(self.settings.shots)
        if not gaps:
            return []
        traits = self.runner.traits
        work = [
            item
            for key, circuits in self.circuits([key for key in self.keys if key in gaps]).items()
            for item in split(key, gaps[key], circuits, self.settings, traits)
            if not ledger.given_up(item.piece)
        ]
        if check:
            self._check(dict.fromkeys(item.circuit for item in work))
        return pack(work, self.settings, traits)

    def _check(self, circuits: Iterable[Prepared]) -> None:
        for circuit in circuits:
            try:
                self.runner.check(circuit, self.settings.shots // self.settings.placements)
            except ValueError as error:
                title = circuit.task and circuit.task.title
                raise ValueError(f"{self.runner.traits.name} cannot run {title}. {error}") from None

    def to_dict(self) -> dict[str, Any]:
        """Return what `reopen` needs. It holds no credential, and nothing compiled."""
        graphs = [t for t in self.tasks if isinstance(t, GraphTask) and not t.observables]
        return {
            "keys": self.keys,
            "settings": asdict(self.settings),
            "origin": self.origin,
            "encoding": graphs[0].encoding.to_dict() if graphs else None,
            "graphs": [task.graph.to_dict() for task in graphs],
            "params": [task.params.tolist() for task in graphs],
        }


def make_request(
    tasks: Sequence[Task],
    backend: Any,
    *,
    store: StoreLike = None,
    progress: bool | None = None,
    **options: Any,
) -> Request:
    """Check the arguments, find the backend, and key the tasks."""
    if unknown := sorted(options.keys() - Settings.__annotations__.keys()):
        raise TypeError(f"Unknown option {unknown[0]!r}; see help(sample).")
    settings = Settings(**options)
    estimating = any(task.observables for task in tasks)
    runner = resolve(backend, settings, estimating=estimating)
    traits = runner.traits
    if settings.budget is not None and traits.device is None and not traits.simulated:
        raise ValueError(f"A budget needs a device, but {traits.name} does not tell its own.")
    settings = replace(
        settings,
        seed=traits.seed if settings.seed is None else settings.seed,
        placements=settings.placements if traits.device else 1,
        mitigate_readout=(
            traits.noisy if settings.mitigate_readout is None else settings.mitigate_readout
        ),
    )
    origin = {
        "backend": _backend_key(traits),
        "address": backend if isinstance(backend, str) else traits.name,
        "session": settings.mode == "session" or is_session(backend),
        "remote": runner.remote,
        "estimates": estimating,
    }
    context = [getattr(settings, name) for name in ("shots", "seed", "placements")]
    return Request(
        tasks=tasks,
        keys=task_keys(tasks, [*context, settings.mitigate_readout, origin["backend"]]),
        settings=settings,
        store=_open_store(store, traits),
        connect=lambda: runner,
        origin=origin,
        progress=progress,
    )


def reopen(store: FolderStore, run_id: str | None, backend: Any, progress: bool | None) -> Request:
    """Rebuild a request from its store."""
    data = store.read_run(run_id)
    settings, origin = Settings(**data["settings"]), data["origin"]
    encoding = data["encoding"] and Encoding.from_dict(data["encoding"])
    tasks = [
        GraphTask(i, encoding, Graph.from_dict(graph), encoding.check_params(params))
        for i, (graph, params) in enumerate(zip(data["graphs"], data["params"], strict=True))
    ]

    def connect() -> Runner:
        given = _from_address(origin["address"]) if backend is None else backend
        runner = resolve(given, settings, estimating=origin["estimates"])
        if _backend_key(runner.traits)[:2] != origin["backend"][:2]:
            raise ValueError(
                f"This run belongs to {origin['backend'][0]}, and cannot go on with "
                f"{runner.traits.name}. Pass its own backend to open_run."
            )
        # The rest of the shots are twirled and decoupled as the first were.
        runner.traits.options.update(origin["backend"][2])
        return runner

    return Request(
        tasks=tasks,
        keys=data["keys"],
        settings=settings,
        store=store,
        connect=connect,
        origin={**origin, "session": settings.mode == "session" or is_session(backend)},
        progress=progress,
    )


def _backend_key(traits: Traits) -> list[Any]:
    """Return what shapes the shots. Tags and time limits do not, and may change on a resume."""
    ignored = ("environment", "max_execution_time", "default_shots")
    options = {name: value for name, value in traits.options.items() if name not in ignored}
    return [traits.name, traits.variant, options]


def _from_address(address: str) -> Any:
    name = address.removeprefix("rehearsal of ")
    if name not in ("aer", "native") and not name.lower().startswith(("ibm_", "fake")):
        raise ValueError(f"{address} cannot be found by name. Pass it to open_run as backend=.")
    return address if name == address else rehearsal(name)


def _open_store(store: StoreLike, traits: Traits) -> Store:
    if store is False or (store is None and not traits.paid):
        return MemoryStore()
    return FolderStore(DEFAULT_STORE if store is None or store is True else store)
