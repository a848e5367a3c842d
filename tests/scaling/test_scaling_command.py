"""The checks that `python -m scaling` makes before it runs a point."""

import pytest
from study_command import invoke_command

import tnreupload as tnr
from tnreupload.studies.store import Store

BASE = '[base]\ndata = { kind = "tfim", qubits = 4, field = { uniform = [1.3, 1.5] } }\n'


@pytest.fixture
def write_study(tmp_path):
    def write_text(text):
        (tmp_path / "study.toml").write_text(text)
        return tmp_path / "study.toml"

    return write_text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BASE + "[swep]", "Did you mean 'sweep'"),
        (BASE + "[sweep]\ndata.qbits = [4]", "Did you mean 'qubits'"),
        (BASE + "[sweep]\ndata.qubits = [4, -1]", "data.qubits=-1"),
        (BASE + "[sweep]\nseed = 3", "Give a list"),
        (BASE + "[sweep]\nseed = []", "Give a list"),
        (BASE + f"[sweep]\nseed = {[0] * 200}\nfit.steps = {[1] * 200}", "40000 points"),
        (BASE + "[points]\nseed = 3", "[[points]]"),
        (BASE + "[[points]]\nlabel.a = [1]", "label.a"),
        (BASE + "[figure]\nx = 'data.qubit'", "Did you mean 'data.qubits'"),
        (BASE + "[figure]\nx = 3", "figure.x"),
        (BASE + "[figure]\ntitel = 'a'", "Did you mean 'title'"),
        (BASE + "[figure]\nlaw = 'powr'", "Did you mean 'power'"),
        (BASE + "circuit.layers = 40\n[sweep]\ndata.qubits = [4, 99]", "qubits=99: 40 layers"),
        ("[base.data]\nkind = 'file'\npath = 'absent.h5'", "absent.h5"),
        ("base = 3", "`base` must be a table, got 3"),
        ("[base", "not valid TOML"),
        ("", "`data` is missing"),
    ],
    ids=range(17),
)
def test_invalid_study_prints_one_line_and_writes_nothing(write_study, tmp_path, text, message):
    result = invoke_command(write_study(text), "--out", tmp_path / "output")
    assert result.exit_code == 1
    assert message in result.stderr
    assert len(result.stderr.splitlines()) == 1
    assert not (tmp_path / "output").exists()


def test_dry_run_estimates_each_point_and_rejects_one_above_the_memory_limit(write_study, tmp_path):
    prefix = f"{BASE}[sweep]\ndata.qubits = [40]\ncircuit.layers = "
    result = invoke_command(write_study(prefix + "[1, 2]"), "--dry-run", "--out", tmp_path / "out")
    assert result.exit_code == 0
    assert f"circuit.layers=2: {tnr.estimate(40, tnr.Staircase(2))}" in result.stdout
    assert not (tmp_path / "out").exists()
    result = invoke_command(write_study(prefix + "[2, 40]"), "--dry-run")
    assert result.exit_code == 1
    assert "Use layers=" in result.stderr


def test_table_that_no_study_wrote_is_not_replaced(write_study, tmp_path):
    (tmp_path / "results.csv").write_text("unrelated")
    result = invoke_command(write_study(BASE), "--out", tmp_path)
    assert "not from a study" in result.stderr
    assert (tmp_path / "results.csv").read_text() == "unrelated"


def test_second_writer_of_a_directory_is_rejected(write_study, tmp_path):
    with Store(tmp_path / "output").acquire_lock():
        result = invoke_command(write_study(BASE), "--out", tmp_path / "output")
    assert result.exit_code == 1
    assert "Another run is writing to" in result.stderr
    assert not (tmp_path / "output" / "results.csv").exists()
