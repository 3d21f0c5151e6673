"""The README's and the manual's Python blocks and the notebooks all run, and links resolve."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
BLOCK = re.compile(r"(<!-- not run:[^\n]*-->\s*)?^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


def code_of(page):
    return [code for skipped, code in BLOCK.findall(page.read_text("utf-8")) if not skipped]


def skip_without_extras(code):
    if "torch" in code:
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


@pytest.mark.parametrize("page", [p for p in PAGES if code_of(p)], ids=lambda page: page.name)
def test_examples_run(page, request):
    namespace = {"__name__": "__main__"}
    for number, code in enumerate(code_of(page), 1):
        prepare(code, request)
        exec(compile(code, f"{page.name}, block {number}", "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    targets = re.findall(r"\]\((?!https?:)([^)#\s]+)(?:#[^)]*)?\)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.name)
def test_notebooks_run(path, tmp_path, request):
    import nbclient
    import nbformat

    notebook = nbformat.read(path, as_version=4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs for cell in cells), "notebooks are committed without outputs"
    prepare("".join(cell.source for cell in cells), request)
    nbclient.execute(notebook, cwd=str(tmp_path), timeout=600)
    assert any(cell.outputs for cell in cells)
