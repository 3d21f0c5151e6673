"""How much memory this process may still use, on the machine and inside any container."""

from collections.abc import Iterator
from pathlib import Path

# So few bytes always fit; asking the system takes longer than simulating a small graph.
_TRIFLE = 2**26

# For versions 2 and 1 of Linux's control groups, by the name of the controller: the files with a
# group's limit and usage, and the prefix of the totals in its `memory.stat`.
_FILES = {
    "": ("memory.max", "memory.current", ""),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}


def fits(size: int) -> bool:
    """Return whether so many bytes can be allocated now."""
    return size <= _TRIFLE or size <= available_memory()


def available_memory() -> int:
    """Return the bytes that can be used without swapping, less a margin for everything else."""
    import psutil

    return int(0.9 * min([psutil.virtual_memory().available, *headrooms(Path("/"))]))


def headrooms(root: Path) -> Iterator[int]:
    """Yield the bytes left under each limit of this process's control groups and their parents.

    Docker, JupyterHub and Slurm set such limits, and a process that passes one is killed.
    """
    listing = root / "proc/self/cgroup"
    for line in listing.read_text().splitlines() if listing.exists() else ():
        _, controller, group = line.split(":", 2)
        if controller not in _FILES:
            continue
        limit, usage, prefix = _FILES[controller]
        own = Path(group.lstrip("/"))
        for level in own, *own.parents:
            folder = root / "sys/fs/cgroup" / controller / level
            try:
                left = int((folder / limit).read_text()) - int((folder / usage).read_text())
                stat = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
            except (OSError, ValueError):
                # The limit is "max", or this level cannot be seen from inside the container.
                continue
            # Cached files count as used, but give way.
            cached = sum(int(stat.get(f"{prefix}{age}_file", 0)) for age in ("active", "inactive"))
            yield max(left + cached, 0)
