import re
from pathlib import Path

import pytest

import qgraph_qiskit as qg
from qgraph_qiskit.experiments import kinds, load_config, make_config
from qgraph_qiskit.experiments.framework.config import EncodingConfig

CONFIGS = sorted((Path(__file__).parents[2] / "configs").glob("*.toml"))
TEXT = 'kind = "features"\n[encoding]\nname = "qaoa"\n[sampling]\nshots = 100\n'


@pytest.fixture
def load(tmp_path):
    def load(text, *overrides):
        (tmp_path / "c.toml").write_bytes(text.encode())
        return load_config(tmp_path / "c.toml", overrides)

    return load


@pytest.mark.parametrize("path", CONFIGS, ids=lambda path: path.name)
def test_every_shipped_config_is_valid_and_survives_as_plain_data(path):
    assert ".." not in path.read_text()
    try:
        config = load_config(path)
    except ValueError as error:
        asked = re.search(r"needs .+\. Add (\S+)=YOUR_PATH", str(error))
        config = load_config(path, [f"{asked[1]}=somewhere"])
    assert config.kind in kinds()
    assert make_config(config.model_dump(mode="json")) == config


def test_a_config_as_people_save_it(load):
    resaved = "\ufeff" + TEXT.replace("\n", "\r\n").replace("qaoa", " QAOA").replace("fe", "Fe")
    assert load(resaved.replace("100", '"100"')) == load(TEXT)


def test_overrides(load):
    config = load(TEXT, "data.path=my data/a=1.csv", "encoding.angles=[1, 2]", "sampling.shots=")
    assert config.data.path == Path("my data/a=1.csv")
    assert (config.encoding.angles, config.sampling.shots) == ([1, 2], 4096)
    assert load(TEXT, "encoding.angles=[1, 2]", "encoding.angles.1=5").encoding.angles == [1, 5]
    assert load(TEXT, "data.weight=False").data.weight is False
    assert load(TEXT, "data.weight=3").data.weight == "3"


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["sampling.shot=1"], r"Unknown key sampling.shot. Did you mean sampling.shots\?"),
        (["shots=1"], r"Unknown key shots. Did you mean sampling.shots\?"),
        (["data.colour=1", "zzz=1"], "(?s)data.colour. The keys there are path, .*zzz"),
        (["encoding.name=", 'encoding.generators=[{terms="X", step=2}]'], "generators.0.step\\."),
        (["encoding.name=", "encoding.generators=[{steps=2}]"], "generators.0.terms is missing"),
        (["sampling.shots=0"], "sampling.shots should be greater than 0, got 0"),
        (["sampling.shots=true"], "sampling.shots"),
        (["encoding.angles=[1]"], "2 angles"),
        (["encoding.angles=[1, nan]"], "encoding.angles.1 should be a finite"),
        (["encoding.generators=['X']"], "not both"),
        (["kind=config"], "kind must be one of .*features"),
        (["kind="], "kind must be"),
        (["kind.x=1"], "Cannot set kind.x"),
        (["shots"], "must look like"),
    ],
)
def test_a_fault_names_its_key(load, overrides, message):
    with pytest.raises(ValueError, match=message):
        load(TEXT, *overrides)


def test_bad_toml_names_its_line(load):
    with pytest.raises(ValueError, match=r"c\.toml is not valid TOML.*line 6"):
        load(TEXT + "backend = aer")


def test_encodings():
    assert EncodingConfig(name="extended_qaoa", layers=2).build() == qg.extended_qaoa(2)
    hopping = {"x[i,j] X[i] X[j]": 1, "x[i,j] Y[i] Y[j]": "t"}
    config = EncodingConfig(
        generators=["Z^2", {"terms": hopping, "steps": 2}], layers=2, initial_state=1
    )
    assert config.build() == qg.Encoding(["Z^2", qg.Evolution(hopping, steps=2)] * 2, qg.dicke(1))


def test_keys_in_a_file_may_have_any_letter_case(tmp_path):
    path = tmp_path / "config.toml"
    path.write_text(
        'Kind = "Features"\n[Data]\nPath = "A.csv"\nLIMIT = 2\n'
        '[[Encoding.Generators]]\nTerms = { "X" = 1 }\n'
    )
    config = load_config(path, ["data.limit=3"])
    assert (config.data.path.name, config.data.limit) == ("A.csv", 3)
    assert config.encoding.generators[0].terms == {"X": 1}
    path.write_text('kind = "features"\nseed = 1\nSeed = 2\n')
    with pytest.raises(ValueError, match="Unknown key Seed"):
        load_config(path)
