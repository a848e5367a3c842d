"""The command line, through its arguments, output and exit status."""

import contextlib
import functools
import json
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import tnreupload as tnr
from tnreupload.cli import main

CHAIN_OPTIONS = "--qubits 4 --field-range 1 2"


def run_command(line, exit_code=0):
    result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result


@pytest.fixture(scope="module")
def working_directory(tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("commands")):
        run_command(f"dataset tfim {CHAIN_OPTIONS} --size 20 --sampling quantiles --out train.h5")
        run_command("fit train.h5 --layers 2 --steps 60 --out model.h5")
        return Path.cwd()


@pytest.fixture
def in_working_directory(working_directory):
    with contextlib.chdir(working_directory):
        yield working_directory


def test_help_loads_no_numerical_library():
    script = "import sys; from tnreupload.cli import main; main(['-h'], standalone_mode=False); "
    check = "sys.exit(bool({'numpy', 'jax', 'quimb', 'pydantic'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", script + check], check=True, capture_output=True)
    version = subprocess.check_output([sys.executable, "-m", "tnreupload", "--version"], text=True)
    assert tnr.__version__ in version


def test_commands_produce_a_report_and_a_circuit(in_working_directory):
    run_command(f"dataset tfim {CHAIN_OPTIONS} --size 120 --sampling quantiles --out 'held out.h5'")
    run_command("sample model.h5 --size 120 --sampling quantiles --out samples.h5")
    report = json.loads(
        run_command("evaluate samples.h5 'held out.h5' --train train.h5 --json").stdout
    )
    assert report["wasserstein"] < report["training_baseline"] < report["constant_baseline"]
    assert "times below the constant" in run_command("evaluate samples.h5 'held out.h5'").stdout
    run_command("export model.h5 --noise -0.3 --out circuit.qasm")
    assert Path("circuit.qasm").read_text() == tnr.load("model.h5").to_qasm(-0.3)
    assert json.loads(run_command("info model.h5 --json").stdout)["resources"]["cnots"] == 12
    assert "boundary: open" in run_command("info train.h5").stdout


def test_sample_forwards_its_options(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    noise = {1: tnr.Uniform(0, 1), 2: tnr.Uniform(2, 3)}
    generator = tnr.Generator(tnr.Reuploading(1), np.ones((1, 2, 3)), noise)
    tnr.save("model.h5", generator)
    for options, expected in {
        "--size 3 --seed 5 --category 2": generator.sample(3, seed=5, category=2).labels["noise"],
        "--size 2 --sampling quantiles --category 2": [2.25, 2.75],
        "--noise 0.5 --noise 2": [0.5, 2],
    }.items():
        run_command(f"sample model.h5 {options} --out samples.h5 --force")
        assert tnr.load("samples.h5").labels["noise"] == pytest.approx(expected)


def test_pauli_terms_equal_the_named_chain(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_command("dataset xxz --qubits 4 --anisotropy 0.2 --anisotropy 0.4 --out a.h5")
    terms = "--term XX 1 --term YY 1 --term ZZ -2*d --coupling d -0.1 --coupling d -0.2"
    run_command(f"dataset pauli --qubits 4 {terms} --out b.h5")
    assert tnr.load("a.h5").energies == pytest.approx(tnr.load("b.h5").energies)


def test_export_writes_tensors_shots_and_observables(in_working_directory):
    states = tnr.load("train.h5")
    run_command("export train.h5 --max-bond 3 --out tensors.npz")
    run_command("export train.h5 --shots 7 --basis X --seed 1 --out shots.npz")
    run_command("export train.h5 --operator ZZ --out table.csv")
    with np.load("tensors.npz") as tensors, np.load("shots.npz") as shots:
        assert tensors["tensors"].shape == (20, 4, 3, 2, 3)
        assert np.array_equal(shots["outcomes"], states.measure(7, basis="X", seed=1))
        assert np.array_equal(shots["field"], states.labels["field"])
    table = np.genfromtxt("table.csv", delimiter=",", names=True)
    assert table["ZZ"] == pytest.approx(states.expectation("ZZ"))


def test_the_starter_config_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_command("init job.toml")
    example = Path(__file__).parents[2] / "examples" / "tfim100.toml"
    assert tnr.RunConfig.load("job.toml") == tnr.RunConfig.load(example)
    assert json.loads(run_command("run job.toml --dry-run --json").stdout)["fits"] is True
    text = (
        Path("job.toml").read_text().replace("qubits = 100", "qubits = 4").replace("true", "false")
    )
    text = text.replace("# layers = 3", "layers = 2").replace("# steps = 2000", "steps = 20")
    Path("job.toml").write_text(text.replace("= 1000", "= 50"))
    assert "model error" in run_command("run job.toml --out results").stdout
    printed = json.loads(run_command("run job.toml --out results --force --json").stdout)
    assert printed == json.loads(Path("results/report.json").read_text())


@pytest.mark.parametrize(
    "command",
    [
        "init",
        f"dataset tfim {CHAIN_OPTIONS} --out",
        "fit train.h5 --out",
        "sample model.h5 --out",
        "export model.h5 --noise 0 --out",
    ],
)
def test_nothing_is_replaced_without_force(in_working_directory, command):
    Path("user_file").write_text("user_file")
    assert "--force" in run_command(f"{command} user_file", exit_code=1).stderr
    assert Path("user_file").read_text() == "user_file"


@pytest.mark.parametrize(
    ("line", "exit_code", "message"),
    [
        ("fit missing.h5 --out new.h5", 2, "does not exist"),
        ("fit train.h5", 2, "Missing option '--out'"),
        ("fit model.h5 --out new.h5", 1, "holds a model"),
        ("fit train.h5 --out train.h5/new.h5", 1, "cannot be written"),
        ("fit train.h5 --out ./train.h5 --force", 2, "given twice"),
        ("fit train.h5 --out new.h5 --checkpoint new.h5", 2, "given twice"),
        ("export model.h5 --noise 0 --out model.h5 --force", 2, "given twice"),
        ("fit train.h5 --out new.h5 --checkpoint model.h5", 1, "not a checkpoint"),
        ("fit train.h5 --layers 0 --dry-run", 1, "layers` is 0"),
        ("fit train.h5 --circuit stairs --dry-run", 1, "Did you mean 'staircase'"),
        ("fit train.h5 --entangler ring --dry-run", 1, "has no `entangler`"),
        ("fit train.h5 --layers 2 --circuit-option layers 3 --dry-run", 2, "given twice"),
        ("dataset tfim --qubits 4 --out new.h5", 2, "--field-range"),
        (f"dataset tfim {CHAIN_OPTIONS} --out new.npz", 2, "writes HDF5"),
        ("export model.h5 --noise 7 --out new.qasm", 1, "--extrapolate"),
        ("export model.h5 --out new.qasm", 2, "Give --noise"),
        ("export train.h5 --basis X --out new.npz", 2, "--basis does not apply"),
        ("export train.h5 --out new.qasm", 2, ".npz or .csv"),
        ("run train.h5 --out new", 1, "not UTF-8"),
        ("--verison", 2, "--version"),
    ],
)
def test_an_error_is_one_line(in_working_directory, line, exit_code, message):
    result = run_command(line, exit_code)
    assert result.stdout == "" and result.stderr.count("\n") == 1 and message in result.stderr
    assert not list(in_working_directory.glob("new*"))


def test_fit_prints_only_json_with_every_depth(in_working_directory):
    result = run_command("fit train.h5 --layers 2 --steps 60 --json --out again.h5")
    printed, states = json.loads(result.stdout), tnr.load("train.h5")
    assert result.stderr == "Wrote the model to again.h5.\n"
    assert [(stage["layers"], stage["cnots"]) for stage in printed["stages"]] == [(1, 6), (2, 12)]
    assert printed["constant_baseline"] == pytest.approx(
        tnr.evaluate(states, states).constant_baseline, abs=1e-8
    )


def test_dataset_config_supports_disorder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = 'kind = "tfim", qubits = 4, size = 3, field = { uniform = [1, 2], dims = 4 }'
    Path("job.toml").write_text(f"data = {{ {data} }}\nevaluate.held_out = 2")
    run_command("dataset config job.toml --out a.h5 --held-out b.h5")
    assert [tnr.load(name).labels["field"].shape for name in ("a.h5", "b.h5")] == [(3, 4), (2, 4)]


def test_a_dry_run_writes_nothing(in_working_directory):
    output = run_command("fit train.h5 --layers 2 --dry-run --out new.h5").stdout
    assert output.strip() == str(tnr.estimate(tnr.load("train.h5"), tnr.Staircase(2)))
    assert not Path("new.h5").exists()


def test_interrupted_fit_saves_a_model_and_resumes(in_working_directory, monkeypatch):
    def send_interrupt(step):
        if step.step >= 45:
            signal.raise_signal(signal.SIGINT)

    line = "fit train.h5 --layers 2 --steps 60 --checkpoint progress.h5 --out early.h5"
    with monkeypatch.context() as patch:
        patch.setattr(tnr, "fit", functools.partial(tnr.fit, callbacks=[send_interrupt]))
        assert "best model so far is in early.h5" in run_command(line, exit_code=130).stderr
    assert tnr.load("early.h5").qubits == 4
    assert "kind: checkpoint" in run_command("info progress.h5").stdout
    steps = []
    monkeypatch.setattr(tnr, "fit", functools.partial(tnr.fit, callbacks=[steps.append]))
    run_command(f"{line} --force")
    assert steps[0].step > 1


def test_circuit_option_accepts_any_key_of_the_circuit(in_working_directory):
    options = "--circuit-option kind reuploading --circuit-option layers 3"
    output = run_command(f"fit train.h5 {options} --circuit-option entangler cz --dry-run").stdout
    assert output.strip() == str(tnr.estimate(tnr.load("train.h5"), tnr.Reuploading(3, "cz")))


def test_dataset_config_rejects_its_input_as_output(in_working_directory):
    Path("file.toml").write_text('[data]\nkind = "file"\npath = "train.h5"')
    result = run_command("dataset config file.toml --out train.h5 --held-out b.h5 --force", 2)
    assert "is an input" in result.stderr and len(tnr.load("train.h5")) == 20
