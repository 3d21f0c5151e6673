import csv
import json
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from qgraph_qiskit.export import Report, format_table, read_report, write_report

FIXTURES = Path(__file__).parent / "fixtures"
NODES = ["=1+1", "-x", "@a", " +b", "a;=1", "<b>", "'q", 'né, "x"\n']


def report():
    tables = {
        "graphs": {"name": ["a", "b"], "label": [None, 1], "Z[i] Z -> i": np.array([-0.1, 1 / 3])},
        "nodes": [{"node": node, "value": -1.5} for node in NODES],
    }
    return Report(tables, summary="Two graphs.", settings={"seed": np.int64(3)})


def test_csv_has_a_file_for_each_table_and_keeps_text_inert(tmp_path):
    written = write_report(report(), tmp_path / "new" / "out.v1.csv")
    assert [p.name for p in written] == ["out.v1.csv", "out.v1.nodes.csv", "out.v1.settings.json"]
    main = pd.read_csv(written[0])
    assert main["Z[i] Z -> i"].tolist() == [-0.1, 1 / 3]
    with written[1].open(newline="", encoding="utf-8") as file:
        nodes, values = zip(*list(csv.reader(file))[1:], strict=True)
    assert nodes == ("'=1+1", "'-x", "'@a", "' +b", "a;'=1", "<b>", "''q", 'né, "x"\n')
    assert set(values) == {"-1.5"}
    header = json.loads(written[2].read_text())
    assert header["settings"] == {"seed": 3}
    assert {"python", "qgraph-qiskit", "qiskit", "numpy"} <= header["versions"].keys()


@pytest.mark.parametrize("name", ["report_v1.npz", "report_v1.json"])
def test_npz_and_json_come_back_whole_also_from_the_first_release(tmp_path, name):
    (path,) = write_report(report(), tmp_path / name)
    for loaded in (read_report(path), read_report(FIXTURES / name)):
        assert list(loaded.tables["nodes"]["node"]) == NODES
        assert loaded.frame()["Z[i] Z -> i"].tolist() == [-0.1, 1 / 3]
        assert loaded.frame()["label"].isna().tolist() == [True, False]
        assert (loaded.settings, loaded.summary) == ({"seed": 3}, "Two graphs.")


def test_json_is_strict_and_a_newer_version_is_refused(tmp_path):
    table = pd.DataFrame({"v": [np.nan, 1.0], "node": [(0, 1), 2]})
    (path,) = write_report(Report({"t": table}), tmp_path / "out.json")
    data = json.loads(path.read_text())
    assert data["tables"] == {"t": {"v": [None, 1.0], "node": ["(0, 1)", 2]}}
    path.write_text(json.dumps(data | {"version": 2}))
    with pytest.raises(ValueError, match="version 2"):
        read_report(path)


def test_a_failure_leaves_the_earlier_files_and_nothing_else(tmp_path):
    class FullDisk:
        def savefig(self, file, **options):
            raise OSError("No space left on device")

    (tmp_path / "out.csv").write_text("earlier")
    with pytest.raises(OSError, match="No space"):
        write_report(Report(report().tables, figures={"plot": FullDisk()}), tmp_path / "out.csv")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"out.csv": "earlier"}


def test_bad_reports_and_destinations(tmp_path):
    with pytest.raises(ValueError, match="equally long"):
        Report({"t": {"a": [1], "b": []}})
    with pytest.raises(ValueError, match="letters and digits"):
        Report({"../t": []})
    with pytest.raises(ValueError, match=r"\.csv"):
        write_report(report(), tmp_path / "out.xlsx")


def test_a_printed_table_is_short_and_cannot_steer_the_terminal():
    text = format_table({"node": ["\x1b[2J", "b", "c"], "value": [0.123456, 1e5, None]}, max_rows=2)
    assert text.splitlines() == [
        "node      value",
        "\\x1b[2J  0.1235",
        "b        100000",
        "... and 1 more rows",
    ]


@pytest.mark.parametrize("suffix", ["npz", "json"])
def test_a_long_column_keeps_one_type_and_is_never_copied_whole(tmp_path, suffix):
    count = 60_000
    table = {"late text": [7] * count + ["a long name"], "late gap": [1] * count + [None]}
    report = Report({"main": table})
    tracemalloc.start()
    write_report(report, tmp_path / f"out.{suffix}")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * count
    frame = read_report(tmp_path / f"out.{suffix}").frame()
    assert list(map(str, frame["late text"])) == list(map(str, table["late text"]))
    np.testing.assert_array_equal(frame["late gap"], [1] * count + [np.nan])


def test_a_write_protected_side_table_is_not_removed_as_stale(tmp_path):
    main, side, _ = write_report(report(), tmp_path / "out.csv")
    side.chmod(0o444)
    with pytest.raises(PermissionError, match="write-protected"):
        write_report(Report({"other": {"a": [1]}}), main)
    assert side.exists() and main.read_text().startswith("name")


@pytest.mark.parametrize("suffix", ["csv", "npz", "json"])
def test_a_rewritten_report_leaves_no_stale_figure(tmp_path, suffix):
    from matplotlib.figure import Figure

    tables, path = report().tables, tmp_path / f"out.{suffix}"
    assert tmp_path / "out.loss.png" in write_report(
        Report(tables, figures={"loss": Figure()}), path
    )
    written = write_report(Report(tables), path)
    assert sorted(tmp_path.iterdir()) == sorted(written)
