"""Run the benchmarks and print the tables of docs/benchmarks.md."""

import argparse
import importlib
import pkgutil
from pathlib import Path

from benchmarks.harness import Row


def seconds(value: float) -> str:
    """Format a time with three digits."""
    scale, unit = (1, "s") if value >= 0.9995 else (1e3, "ms") if value >= 9.995e-4 else (1e6, "µs")
    return f"{value * scale:.3g} {unit}"


def line(row: Row) -> str:
    """Format one row of a Markdown table."""
    ratio = row.theirs / row.ours
    target = (
        "" if row.target is None else f"{row.target:.3g}{' (missed)' * bool(ratio < row.target)}"
    )
    shown = f"{ratio:,.0f}" if ratio >= 100 else f"{ratio:.3g}"
    cells = [row.case, seconds(row.ours), row.peer, seconds(row.theirs), shown, target]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    """Run the named benchmarks, or all of them."""
    found = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])]
    known = [name for name in found if name not in ("__main__", "harness")]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of: {', '.join(known)}")
    parser.add_argument("--quick", action="store_true", help="only the small cases")
    options = parser.parse_args()
    for name in options.names or known:
        module = importlib.import_module(f"benchmarks.{name}")
        if not hasattr(module, "rows"):
            continue
        print(f"\n## {name}\n\n{(module.__doc__ or '').strip()}\n")
        print("| Case | Ours | Peer | Peer's time | Ratio | Target |\n|---|--:|---|--:|--:|--:|")
        for row in module.rows(options.quick):
            print(line(row), flush=True)


if __name__ == "__main__":
    main()
