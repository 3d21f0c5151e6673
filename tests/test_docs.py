"""The manual's Python blocks and notebooks run, its links resolve and its lists are complete."""

import importlib
import os
import re
import runpy
from pathlib import Path

import pytest

import qgraph_qiskit as qg

ROOT = Path(__file__).resolve().parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
BLOCK = re.compile(r"(<!-- not run:[^\n]*-->\s*)?^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
# Where CI keeps the notebooks' outputs for the site. Each test runs in a folder of its own.
EXECUTED = os.environ.get("EXECUTED_NOTEBOOKS") and Path(os.environ["EXECUTED_NOTEBOOKS"]).resolve()


def code_of(page):
    return [code for skipped, code in BLOCK.findall(page.read_text("utf-8")) if not skipped]


def prose_of(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text("utf-8"))


def anchors_of(page):
    """Return the names that GitHub and the site give to a page's headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose_of(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def skip_without_extras(code):
    if "torch" in code or "to_data" in code:
        pytest.importorskip("torch_geometric")
    if "smiles" in code.lower():
        pytest.importorskip("rdkit")
    if "dask" in code:
        pytest.importorskip("distributed")


def prepare(code, request):
    skip_without_extras(code)
    if "QPU_DATA" in code:
        folder = request.getfixturevalue("shared_data") / "qpu"
        request.getfixturevalue("monkeypatch").setenv("QPU_DATA", str(folder))


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")


@pytest.fixture(scope="module")
def public_names():
    return runpy.run_path(str(ROOT / "docs" / "site" / "reference.py"))["public_names"]()


@pytest.mark.parametrize("page", [p for p in PAGES if code_of(p)], ids=lambda page: page.name)
def test_examples_run(page, request):
    namespace = {"__name__": "__main__"}
    for number, code in enumerate(code_of(page), 1):
        prepare(code, request)
        exec(compile(code, f"{page.name}, block {number}", "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    broken = []
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose_of(page)):
        target = page.parent / (name or page.name)
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(f"{name}#{anchor}")
    assert broken == []


def test_the_readme_lists_every_page_and_notebook():
    manual = (ROOT / "README.md").read_text("utf-8").partition("\n## Manual\n")[2]
    names = [path.relative_to(ROOT).as_posix() for path in PAGES + NOTEBOOKS]
    assert [name for name in names if f"]({name})" not in manual] == ["README.md"]


def test_the_api_page_lists_the_top_level(public_names):
    assert sorted(public_names["qgraph_qiskit"]) == qg.__all__


def test_the_api_page_lists_what_the_manual_imports(public_names):
    text = "".join(path.read_text("utf-8") for path in PAGES + NOTEBOOKS)
    imports = re.findall(r"from (qgraph_qiskit\.[\w.]+) import ([\w, ]+)", text)
    used = {(module, name) for module, names in imports for name in re.findall(r"\w+", names)}
    listed = {(module, name) for module, names in public_names.items() for name in names}
    assert used and {item for item in used - listed if ".".join(item) not in public_names} == set()


def test_the_api_pages_names_are_documented(public_names):
    pytest.importorskip("torch_geometric")
    for module, names in public_names.items():
        loaded = importlib.import_module(module)
        assert [name for name in names if not getattr(loaded, name).__doc__] == []


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.name)
def test_notebooks_run(path, tmp_path, monkeypatch, request):
    import nbclient
    import nbformat

    notebook = nbformat.read(path, as_version=4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs for cell in cells), "notebooks are committed without outputs"
    prepare("".join(cell.source for cell in cells), request)
    monkeypatch.delenv("MPLBACKEND")  # So that the kernel shows figures, as it does for a user.
    # Timings would go into the cells' metadata, by which the site recognises a notebook.
    nbclient.execute(notebook, cwd=str(tmp_path), timeout=600, record_timing=False)
    assert any(cell.outputs for cell in cells)
    if EXECUTED:
        EXECUTED.mkdir(parents=True, exist_ok=True)
        nbformat.write(notebook, EXECUTED / path.name)
