import io
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

import qgraph_qiskit as qg
from qgraph_qiskit.cli import app
from qgraph_qiskit.export import read_report

CONFIG = Path(__file__).parents[2] / "configs" / "features.toml"
EDGES = "source,target,km,price\n=1+1,<b>,2,5\n<b>,c,3,5\n"


@pytest.fixture
def qgraph(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("edges.csv").write_text(EDGES)
    return lambda line, *more, **options: CliRunner().invoke(app, [*line.split(), *more], **options)


def test_without_a_file_it_prints_real_graphs(qgraph):
    result = qgraph("features --shots 200")
    assert result.exit_code == 0, result.stderr
    assert all(word in result.stdout for word in ("Florentine families", "Medici", "±"))
    assert Path("qgraph_runs").is_dir()


def test_options_reach_the_model_and_the_reader(qgraph):
    result = qgraph(
        "features edges.csv -o out.csv --weight km --directed --backend exact --nodes "
        "--generator Z^2 --layers 1 --angles=-0.3,0.2,0.4 --max-weight 2 --no-normalize",
        *("--generator", "x[i,j] Z[i]", "--generator", "X"),
    )
    assert result.exit_code == 0, result.stderr
    enc, graph = qg.Encoding(["Z^2", "x[i,j] Z[i]", "X"]), [[0, 2, 0], [0, 0, 3], [0, 0, 0]]
    expected = qg.exact(enc, graph, [-0.3, 0.2, 0.4], normalize=False)
    assert pd.read_csv("out.csv")["x[i,j] Z[j]"][0] == pytest.approx(expected["x[i,j] Z[j]"])
    nodes = pd.read_csv("out.nodes.csv")
    assert nodes["node"].tolist() == ["'=1+1", "<b>", "c"]
    assert nodes["Z[i] -> i"].tolist() == pytest.approx(expected["Z[i] -> i"].tolist())


def test_a_pipe_in_and_out(qgraph):
    result = qgraph("features - -o - --backend native --store false", input="Dhc\nD~{\n")
    assert pd.read_csv(io.StringIO(result.stdout))["num_edges"].tolist() == [5, 10]
    assert [path.name for path in Path().iterdir()] == ["edges.csv"]


def test_run_takes_overrides_and_records_them(qgraph):
    result = qgraph("run -o o.npz", str(CONFIG), "data.path=edges.csv", "data.weight=km", "seed=5")
    assert result.exit_code == 0, result.stderr
    report = read_report("o.npz")
    assert report.settings["config"]["seed"] == 5
    assert report.tables["nodes"]["node"].tolist() == ["=1+1", "<b>", "c"]


def test_info(qgraph):
    result = qgraph("info edges.csv --weight km")
    assert result.stdout.splitlines()[1].split() == ["0", "edges", "3", "2", "False", "5"]
    assert "Edge features: price" in result.stdout


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("features missing.g6 -o out.csv", "no file or folder missing.g6"),
        ("features edges.csv -o out.csv", "option weight"),
        ("features edges.csv -o edges.csv --weight km", "overwrite the input"),
        ("features edges.csv -o edges.csv/out.csv --weight km", "not a writable folder"),
        ("features -o out.xlsx", "output must end in"),
        ("features -o out.csv --angles 0.1", "2 angles"),
        ("features -o out.csv --angles 0.1,nan", "finite"),
        ("features -o out.csv --shots 0", "shots"),
        ("features -o out.csv --observable Z[", "Z["),
        ("features -o out.csv --backend FakeNowhere", "FakeNowhere"),
        ("features -o out.csv --backend FakeManila", "Florentine"),
        ("features -o out.csv --weight km", "path"),
        ("run missing.toml", "missing.toml"),
        ("run edges.csv", "not valid TOML"),
    ],
)
def test_a_failure_is_one_message_and_leaves_no_file(qgraph, line, message):
    result = qgraph(line)
    assert result.exit_code == 1
    assert result.stderr.startswith("Error: ") and message in result.stderr
    assert "Traceback" not in result.output
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"edges.csv": EDGES}


def test_a_bad_line_late_in_a_pipe_leaves_no_file(qgraph):
    result = qgraph("info - -o out.json", input="Dhc\n" * 20_000 + "Dh\n")
    assert (result.exit_code, "Line 20001" in result.stderr) == (1, True)
    assert not Path("out.json").exists()


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "qgraph_qiskit", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "features" in result.stdout
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert not loaded & {"numpy", "qiskit", "pydantic", "networkx"}


def test_a_second_table_never_replaces_the_input(qgraph):
    Path("edges.csv").rename("g.nodes.csv")
    result = qgraph("features g.nodes.csv -o g.csv --weight km --backend exact --nodes")
    assert "overwrite the input" in result.stderr
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"g.nodes.csv": EDGES}


@pytest.mark.parametrize("command", ["info", "distinguish", "features --backend exact"])
def test_every_command_says_how_it_read_its_file(qgraph, command):
    said = "Read as an edge list; nodes in 'source' and 'target'; weights in 'km'; undirected"
    assert said in qgraph(f"{command} edges.csv --weight km").stdout
    piped = qgraph(f"{command} edges.csv --weight km -o -")
    assert said in piped.stderr and said not in piped.stdout


def test_no_output_replaces_a_file_of_a_folder_or_standard_input(qgraph):
    Path("d").mkdir()
    Path("d/b.csv").write_text(EDGES)
    Path("link.csv").symlink_to("d/b.csv")
    for output in ("d/b.csv", "link.csv"):
        assert "overwrite the input" in qgraph(f"info d --weight km -o {output}").stderr
    command = [
        sys.executable,
        "-m",
        "qgraph_qiskit",
        "info",
        "-",
        "--weight",
        "km",
        "-o",
        "d/b.csv",
    ]
    with Path("d/b.csv").open() as stdin:
        result = subprocess.run(command, stdin=stdin, capture_output=True, text=True)
    assert "overwrite the input" in result.stderr
    assert Path("d/b.csv").read_text() == EDGES


def test_a_rerun_removes_its_own_side_tables_and_no_others(qgraph):
    Path("out.mine.csv").write_text("kept")
    for more, expected in (("--nodes", {"nodes.csv"}), ("", set())):
        qgraph(f"features edges.csv --weight km --backend exact -o out.csv {more}")
        found = {path.name.removeprefix("out.") for path in Path().glob("out.*")}
        assert found == {"csv", "settings.json", "mine.csv", *expected}


def test_a_category_must_occur_in_some_graph(qgraph):
    Path("set.csv").write_text("graph,source,target,by\nG,1,2,road\nH,1,2,rail\n")
    line = "features set.csv --backend exact -o - --observable"
    values = pd.read_csv(io.StringIO(qgraph(line, "by=rail[i,j] Z[i] Z[j]").stdout)).iloc[:, -1]
    assert values[0] == 0 != values[1]
    assert "category 'by=rial'" in qgraph(line, "by=rial[i,j] Z[i] Z[j]").stderr


def test_x_observables_from_shots(qgraph):
    result = qgraph("features edges.csv --weight km --angles 0,0 --observable X --shots 50 -o -")
    assert pd.read_csv(io.StringIO(result.stdout))["X"].tolist() == [1]


@pytest.mark.parametrize(
    "line",
    [
        "features --layers 100000000",
        "features --generator X --layers 100000000",
        "distinguish edges.csv --weight km --max-depth 100000000",
    ],
)
def test_an_absurd_depth_is_refused(qgraph, line):
    result = qgraph(line)
    assert result.exit_code == 1 and "100000000" in result.stderr
    with pytest.raises(ValueError, match="layers"):
        qg.qaoa(10**8)


def test_a_slow_command_shows_its_progress_even_in_a_log(qgraph, monkeypatch):
    line, graphs = "features - --backend exact", "Dhc\n" * 40
    monkeypatch.setattr("qgraph_qiskit._util.progress._SLOW", 1000)
    assert qgraph(line, input=graphs).stderr == ""
    monkeypatch.setattr("qgraph_qiskit._util.progress._SLOW", 0)
    assert "40/40" in qgraph(line, input=graphs).stderr
