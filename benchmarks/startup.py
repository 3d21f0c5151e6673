"""Whole processes, against `import qiskit`. Kernels are already compiled."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial

from benchmarks.harness import Row, best_time

_EXACT = "import qgraph_qiskit as qg; qg.exact(qg.qaoa(2), [[0, 1], [1, 0]])"


def _process(*arguments: str) -> float:
    run = partial(subprocess.run, [sys.executable, *arguments], check=True, capture_output=True)
    return best_time(run, budget=2)


def rows(quick: bool) -> Iterator[Row]:
    """Yield the import, the command's help and a first result."""
    qiskit = _process("-c", "import qiskit")
    for case, arguments, target in [
        ("`import qgraph_qiskit`", ("-c", "import qgraph_qiskit"), 1 / 1.5),
        ("`qgraph --help`", ("-m", "qgraph_qiskit", "--help"), None),
        ("Import, then a first `qg.exact`", ("-c", _EXACT), None),
    ]:
        yield Row(case, _process(*arguments), "`import qiskit`", qiskit, target)
