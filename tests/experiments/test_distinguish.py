from pathlib import Path

import networkx as nx
import pytest
from typer.testing import CliRunner

from qgraph_qiskit.cli.app import app
from qgraph_qiskit.experiments import load_config, make_config, run_experiment
from qgraph_qiskit.export import read_report

CONFIGS = Path(__file__).parents[2] / "configs"


@pytest.fixture
def family(tmp_path):
    triangles = nx.disjoint_union(nx.cycle_graph(3), nx.cycle_graph(3))
    graphs = [nx.path_graph(3), nx.cycle_graph(6), triangles, nx.circulant_graph(6, [2])]
    path = tmp_path / "family.g6"
    path.write_bytes(b"".join(nx.to_graph6_bytes(graph, header=False) for graph in graphs))
    return path


def test_the_command_names_graphs_by_their_place_in_the_file(family, tmp_path):
    output = tmp_path / "classes.json"
    arguments = ["distinguish", str(family), "--min-nodes", "4", "-o", str(output)]
    result = CliRunner().invoke(app, [*arguments, "--observable", "m1", "--max-depth", "2"])
    assert result.exit_code == 0, result.output
    assert "Not separated up to depth 2: [2, 3]" in result.output
    assert "may still differ" in result.output
    table = read_report(output).tables["graphs"]
    assert (table["graph"], table["class"]) == ([1, 2, 3], [0, 1, 1])


def test_the_command_with_nothing_to_compare(family, tmp_path):
    arguments = ["distinguish", str(family), "--limit", "2", "-o", str(tmp_path / "out.csv")]
    assert "No two have the same number of nodes" in CliRunner().invoke(app, arguments).output


def test_pairs_are_counted_and_an_odd_file_is_refused(family):
    settings = {"kind": "pairs", "categories": {"own": family}}
    tables = run_experiment(make_config(settings)).tables
    assert tables["pairs"]["separated"] == [True, False]
    assert tables["categories"]["controls_separated"] == [0, 0]
    family.write_bytes(family.read_bytes() + b"A_\n")
    with pytest.raises(ValueError, match="odd number"):
        run_experiment(make_config(settings))


def test_table_3_on_its_small_families(shared_data):
    config = load_config(CONFIGS / "table3.toml", [f"folder={shared_data / 'families'}", "store="])
    config = config.model_copy(update={"families": config.families[:2]})
    table = run_experiment(config).tables["depths"]
    assert table["depth"] == table["published"] == [3, 1, 3, 1]


def test_the_first_pairs_of_brec(shared_data):
    changes = [f"folder={shared_data / 'brec'}", "store=", "limit=1", "settings=1", "seconds=0.2"]
    table = run_experiment(load_config(CONFIGS / "brec.toml", changes)).tables["pairs"]
    assert table["separated"] == [True] * 7
    assert not any(table["control_separated"])
