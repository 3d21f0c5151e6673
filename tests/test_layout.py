"""Imports run one way, and importing the package loads nothing heavy."""

import ast
import graphlib
import subprocess
import sys
from pathlib import Path

import qgraph_qiskit as qg

PACKAGE = Path(qg.__file__).parent
LAYERS = [
    {"_util"},
    {"spsa"},
    {"graphs"},
    {"symmetry"},
    {"encoding", "measurement"},
    {"simulation", "hardware"},
    {"execution", "export"},
    {"model", "testing", "diagnosis"},
    {"learning", "distinguishing", "born", "optimization"},
    {"plots"},
    {"experiments"},
    {"cli"},
    {"__main__"},
]


def imports_by_module():
    paths = {
        ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__"): path
        for path in PACKAGE.rglob("*.py")
        if path != PACKAGE / "__init__.py"
    }
    result = {}
    for module, path in paths.items():
        result[module] = set()
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("qgraph_qiskit"):
                base = node.module.split(".")[1:]
                for alias in node.names:
                    inner = ".".join([*base, alias.name])
                    result[module] |= {inner if inner in paths else ".".join(base)} - {""}
    return result


def test_imports_run_one_way():
    imports = imports_by_module()
    graphlib.TopologicalSorter(imports).prepare()
    depth = {part: k for k, parts in enumerate(LAYERS) for part in parts}
    upward = [
        (module, target)
        for module, targets in imports.items()
        for target in targets
        if (a := module.split(".")[0]) != (b := target.split(".")[0]) and depth[b] >= depth[a]
    ]
    assert upward == []


def test_heavy_parts_load_on_first_use():
    code = "import sys, qgraph_qiskit as qg; qg.qaoa(1).circuit([[0]]); print(*sys.modules)"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    heavy = {
        "qiskit_aer",
        "qiskit_ibm_runtime",
        "numba",
        "pandas",
        "sklearn",
        "torch",
        "matplotlib",
    }
    assert heavy & set(run.stdout.split()) == set()


def test_every_public_name_loads_and_is_documented():
    assert [name for name in qg.__all__ if not getattr(qg, name).__doc__] == []
