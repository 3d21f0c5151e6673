"""Memory limits of containers, read from made-up file trees."""

import pytest

from qgraph_qiskit._util.memory import headrooms


def second_version(folder, limit, usage):
    return {
        f"{folder}/memory.max": f"{limit}\n",
        f"{folder}/memory.current": f"{usage}\n",
        f"{folder}/memory.stat": "anon 7\nactive_file 20\ninactive_file 30\n",
    }


FIRST_VERSION = {
    "memory/memory.limit_in_bytes": "1000\n",
    "memory/memory.usage_in_bytes": "400\n",
    "memory/memory.stat": "inactive_file 1\ntotal_active_file 2\ntotal_inactive_file 3\n",
}


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/\n", second_version(".", 1000, 400), [650]),
        ("0::/\n", second_version(".", "max", 400), []),
        ("0::/\n", second_version(".", 100, 400), [0]),
        (
            "0::/job/a:b\n",
            second_version("job", 900, 500) | second_version("job/a:b", "max", 1),
            [450],
        ),
        ("5:cpu,cpuacct:/docker/a\n4:memory:/docker/a\n0::/\n", FIRST_VERSION, [605]),
    ],
    ids=["container", "no limit", "full", "limit on a parent", "first version"],
)
def test_what_is_left_under_each_limit(tmp_path, groups, files, expected):
    tree = {"proc/self/cgroup": groups} | {f"sys/fs/cgroup/{k}": text for k, text in files.items()}
    for name, text in tree.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(headrooms(tmp_path)) == expected


def test_a_system_without_control_groups(tmp_path):
    assert not list(headrooms(tmp_path))
