"""A Sphinx extension that writes docs/reference/ from the docstrings of docs/api.md's names."""

import importlib
import inspect
import re
import shutil
from pathlib import Path
from typing import Any

PACKAGE = "qgraph_qiskit"
DOCS = Path(__file__).resolve().parents[1]


def public_names() -> dict[str, list[str]]:
    """Return the names in the tables of docs/api.md, by the module that they are imported from."""
    text = (DOCS / "api.md").read_text("utf-8").partition("\n## Stored formats")[0]
    names: dict[str, list[str]] = {}
    for first, second in re.findall(r"(?m)^\| (`.*?) \| (.*?) \|", text):
        if first.startswith("`."):
            module, cell = PACKAGE + first.strip("`"), second
        else:
            module, cell = PACKAGE, first
        names.setdefault(module, []).extend(re.findall(r"`(\w+)`", cell))
    return names


def write_pages(app: Any) -> None:
    """Write a page for each module, and remove any other."""
    folder = DOCS / "reference"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for module, names in public_names().items():
        title = module.removeprefix(PACKAGE + ".")
        lines = [title, "=" * len(title), "", f".. module:: {module}", ""]
        lines += [f"Import these from ``{module}``.", ""]
        for name in names:
            is_class = inspect.isclass(getattr(importlib.import_module(module), name))
            lines += [f".. auto{'class' if is_class else 'function'}:: {name}", ""]
        (folder / f"{module}.rst").write_text("\n".join(lines), "utf-8")


def skip_foreign(app: Any, what: str, name: str, member: Any, skip: bool, options: Any) -> bool:
    """Leave out what a class inherits from another library."""
    function = getattr(member, "fget", None) or getattr(member, "func", member)
    return skip or not str(getattr(function, "__module__", "")).startswith(PACKAGE)


def escape(app: Any, what: str, name: str, member: Any, options: Any, lines: list[str]) -> None:
    """Keep |0>, |x| and `Pulse`s as they are written, which reStructuredText would misread."""

    def escaped(found: re.Match[str]) -> str:
        return (found[1] + (rf"\ {found[2]}" if found[2] else "")) if found[1] else r"\|"

    is_example = False
    for k, line in enumerate(lines):
        is_example = line.lstrip().startswith(">>>") or (is_example and bool(line.strip()))
        if not is_example:
            lines[k] = re.sub(r"(`+[^`]+`+)(\w*)|\|", escaped, line)


def keep_colons(app: Any, what: str, name: str, member: Any, options: Any, lines: list) -> None:
    """Give properties and results an empty type. Napoleon takes the text before a colon for one."""
    starts = [k + 1 for k, line in enumerate(lines[:-1]) if line in ("Returns:", "Yields:")]
    for k in [0] if lines and what in ("property", "attribute") else starts:
        lines[k] = re.sub(r"^ *", r"\g<0>: ", lines[k])


def link_names(app: Any, name: str, source: list[str]) -> None:
    """Link each name in the tables of docs/api.md to its entry."""
    if name != "docs/api":
        return

    def linked(row: str) -> str:
        module = PACKAGE + "".join(re.findall(r"^\| `(\.[\w.]+)`", row))
        return re.sub(r"`(\w+)`", rf"{{py:obj}}`~{module}.\1`", row) if row[:1] == "|" else row

    names, heading, rest = source[0].partition("\n## Stored formats")
    source[0] = "\n".join(map(linked, names.split("\n"))) + heading + rest


def setup(app: Any) -> dict[str, bool]:
    app.setup_extension("sphinx.ext.autodoc")
    app.setup_extension("sphinx.ext.napoleon")
    app.connect("builder-inited", write_pages)
    app.connect("source-read", link_names)
    app.connect("autodoc-skip-member", skip_foreign)
    app.connect("autodoc-process-docstring", keep_colons, priority=400)
    app.connect("autodoc-process-docstring", escape)
    return {"parallel_read_safe": True}
