"""Reading and validating configs."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest

import tnreupload as tnr

ROOT = Path(__file__).parents[2]
DATA = {"kind": "tfim", "qubits": 4, "field": {"uniform": [1, 2]}, "size": 20}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sead": 1}, "Unknown key 'sead'. Did you mean 'seed'"),
        ({"data": DATA | {"qbits": 4}}, "In `data`: Unknown key 'qbits'. Did you mean 'qubits'"),
        ({"data": DATA | {"field": {"unifrom": [1, 2]}}}, "`data.field`.*Did you mean 'uniform'"),
        ({"data": DATA | {"field": {"uniform": [2, 1]}}}, "`data.field`.*Swap them"),
        ({"data": DATA | {"field": "strong"}}, "'strong' is not a coupling"),
        ({"data": DATA | {"kind": "tfin"}}, "`data.kind` is 'tfin'. Did you mean 'tfim'"),
        ({"data": {"kind": "xxz", "qubits": 4}}, "`data.anisotropy` is missing"),
        ({"data": DATA | {"size": 2.5}}, "`data.size` is 2.5"),
        ({"fit": {"steps": True}}, "`fit.steps` is True"),
        ({"fit": {"learning_rate": 1}}, "'adam'"),
        ({"circuit": {"kind": "reuploading"}}, "needs `layers`"),
        ({"circuit": {"entangler": "ring"}}, "has no `entangler`"),
        ({"data": DATA | {"seed": 1}}, "'seed'. It belongs above the first table"),
        ({"layers": 3}, r"'layers'. It belongs under \[circuit\]"),
        ({"degree": 3}, r"'degree'. It belongs under \[circuit\]"),
        ({"circuit": {"steps": 3}}, r"'steps'. It belongs under \[fit\]"),
        ({"circuit": {"degre": 3}}, "Did you mean 'degree'"),
        ({"circuit": {"degree": "high"}}, "In `circuit`.*`degree`.*'high'"),
        ({"circuit": {"kind": "stairs"}}, "Did you mean 'staircase'"),
        ({"data": {"knid": "tfim"}}, "Unknown key 'knid'. Did you mean 'kind'"),
        ({"data": DATA | {"QUBITS": 4}}, "Did you mean 'qubits'"),
        ({"data": 3}, "`data` is 3"),
        ({"circuit": 3}, "`circuit` is 3. It should be a table"),
    ],
)
def test_invalid_config_error_names_the_key(change, message):
    with pytest.raises(ValueError, match=message):
        tnr.RunConfig.from_dict({"data": DATA} | change)


def test_equivalent_encodings_and_types_give_equal_configs(tmp_path):
    example = ROOT / "examples" / "tfim100.toml"
    text = example.read_text().replace("size = 100", "size = 1e2").replace("\n", "\r\n")
    (tmp_path / "é b.toml").write_bytes(text.encode("utf-8-sig"))
    assert tnr.RunConfig.load(tmp_path / "é b.toml") == tnr.RunConfig.load(example)
    objects = DATA | {"qubits": np.int32(4), "field": tnr.Uniform(1.0, 2.0)}
    assert tnr.RunConfig.from_dict({"data": objects}) == tnr.RunConfig.from_dict({"data": DATA})


def test_a_syntax_error_shows_its_line(tmp_path):
    (tmp_path / "job.toml").write_text("[data]\nqubits =\N{NO-BREAK SPACE}4\n", encoding="utf-8")
    with pytest.raises(ValueError, match=r"line 2.*'qubits =\\xa04'"):
        tnr.RunConfig.load(tmp_path / "job.toml")


def test_fit_options_include_circuit_noise_and_optimizer():
    circuit = {"kind": "reuploading", "layers": 3, "entangler": "ring"}
    fit = {"optimizer": "adam", "learning_rate": 2, "cost": "linear"}
    config = {"data": DATA, "circuit": circuit, "fit": fit, "noise": {"normal": [0, 1]}}
    options = tnr.RunConfig.from_dict(config).fit_options()
    assert (options["circuit"], options["noise"]) == (tnr.Reuploading(3, "ring"), tnr.Normal(0, 1))
    adam, gradient = options["optimizer"], np.ones(1, np.float32)
    assert adam.update(gradient, adam.init(gradient))[0] == pytest.approx(-2, rel=1e-4)


def test_pauli_terms_from_the_manual(tmp_path):
    page = (ROOT / "docs" / "command-line.md").read_text(encoding="utf-8")
    text = page.split("```toml")[1].split("```")[0].replace("qubits = 20", "qubits = 4")
    (tmp_path / "job.toml").write_text(text + "[evaluate]\nheld_out = 4\n")
    train, held_out = tnr.make_data(tmp_path / "job.toml")
    fields = [1.25, 1.35, 1.45, 1.55]
    assert (len(train), held_out.labels["g"]) == (100, pytest.approx(fields))
    assert held_out.energies == pytest.approx(tnr.datasets.tfim(4, fields, 0.05).energies)


def test_data_path_is_relative_to_the_config(tmp_path):
    np.savez(tmp_path / "states.npz", states=np.eye(16)[:10], number=np.arange(10))
    (tmp_path / "job.toml").write_text('[data]\nkind = "file"\npath = "states.npz"')
    train, held_out = (part.labels["number"] for part in tnr.make_data(tmp_path / "job.toml"))
    assert len(held_out) == 2 and sorted([*train, *held_out]) == list(range(10))


def test_config_builds_a_circuit_that_a_subclass_registers():
    @dataclasses.dataclass(frozen=True)
    class ScaledCircuit(tnr.Reuploading):
        kind = "scaled_reuploading"
        noise_scale: float = 1.0

    table = {"kind": "scaled_reuploading", "layers": 2, "noise_scale": 0.5}
    config = tnr.RunConfig.from_dict({"data": DATA, "circuit": table})
    assert config.fit_options()["circuit"] == ScaledCircuit(2, noise_scale=0.5)
    assert config.to_dict()["circuit"] == table
