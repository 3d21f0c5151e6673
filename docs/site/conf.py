"""The manual as a site. CONTRIBUTING.md has the command.

The pages stay plain Markdown. The README's tables give the menu, and docs/api.md the names of the
reference, so neither is written twice.
"""

import os
import re
import shutil
import sys
from pathlib import Path
from typing import Any

from jupyter_cache import get_cache
from sphinx.application import Sphinx

import qgraph_qiskit

ROOT = Path(__file__).resolve().parents[2]
FOLDER = os.environ.get("EXECUTED_NOTEBOOKS")
EXECUTED = sorted(Path(FOLDER).glob("*.ipynb")) if FOLDER else []
sys.path.append(str(Path(__file__).parent))

project = html_title = "qgraph_qiskit"
release = qgraph_qiskit.__version__
extensions = ["myst_nb", "reference"]

root_doc = "README"
include_patterns = ["*.md", "docs/*.md", "docs/reference/*.rst", "notebooks/*.ipynb"]
exclude_patterns = [".*", "build", "qgraph_qiskit", "tests"]
myst_heading_anchors = 4
smartquotes = False

nb_execution_mode = "cache"
nb_execution_cache_path = str(ROOT / "build" / "notebook-cache")
# Without its data or the tests' outputs, this notebook is shown as it is.
if "QPU_DATA" not in os.environ and "real_shots" not in [path.stem for path in EXECUTED]:
    nb_execution_excludepatterns = ["real_shots.ipynb"]
nb_execution_in_temp = True
nb_execution_raise_on_error = True
nb_execution_timeout = 600
# Progress bars go there, and warnings, which name paths of the machine that built the site.
nb_output_stderr = "remove"
nb_merge_streams = True

default_role = "py:obj"
add_module_names = False
autodoc_default_options = {"members": True, "inherited-members": True}
autodoc_member_order = "bysource"
autodoc_typehints = "none"
autodoc_preserve_defaults = True
napoleon_numpy_docstring = False
napoleon_use_ivar = True
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_static_path = ["static"]
html_css_files = ["manual.css"]
html_copy_source = html_show_copyright = False


def add_menu(app: Sphinx, name: str, source: list[str]) -> None:
    """Make each subsection of the README's "Manual" a part of the menu, and list the notebooks."""
    if name != root_doc:
        return
    manual = source[0].partition("\n## Manual\n")[2]
    parts = {
        title: re.findall(r"\]\(([^)#]+)\.md\)", text)
        for title, text in re.findall(r"(?s)### (.+?)\n(.*?)(?=\n### |\Z)", manual)
    }
    parts["Notebooks"] = re.findall(r"\[([^]]+)\]\((notebooks/[^)]+)\.ipynb\)", manual)
    parts["Notebooks"] = [f"{text} <{page}>" for text, page in parts["Notebooks"]]
    parts["API reference"] = ["docs/reference/*"]
    for title, pages in parts.items():
        lines = ["```{toctree}", ":hidden:", ":glob:", f":caption: {title}", *pages, "```"]
        source[0] += "\n" + "\n".join(lines) + "\n"


def take_executed_notebooks(app: Sphinx) -> None:
    """Cache the notebooks that the tests left in $EXECUTED_NOTEBOOKS, so that none runs twice."""
    for path in EXECUTED:
        cache = get_cache(nb_execution_cache_path)
        cache.cache_notebook_file(str(path), check_validity=False, overwrite=True)


def add_index(app: Sphinx, error: Any) -> None:
    """Open the site at the README."""
    if error is None and app.builder.name == "html":
        shutil.copy(app.outdir / "README.html", app.outdir / "index.html")


def setup(app: Sphinx) -> None:
    app.connect("builder-inited", take_executed_notebooks)
    app.connect("source-read", add_menu)
    app.connect("build-finished", add_index)
