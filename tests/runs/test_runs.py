"""Complete jobs on a few qubits."""

import json

import numpy as np
import pytest

import tnreupload as tnr
from tnreupload.runs import job

DATA = {"kind": "tfim", "qubits": 4, "field": {"uniform": [1, 2]}, "size": 20}
CONFIG = {
    "data": DATA | {"sampling": "quantiles"},
    "circuit": {"layers": 2},
    "fit": {"steps": 60},
    "evaluate": {"samples": 50, "held_out": 60},
}


@pytest.fixture(scope="module")
def finished_run(tmp_path_factory):
    out = tmp_path_factory.mktemp("run") / "résultats 1"
    return out, tnr.run(CONFIG, out)


@pytest.fixture
def forbid_data_computation(monkeypatch):
    monkeypatch.setattr(job, "make_data", lambda _: pytest.fail("the data computation started"))


def test_report_matches_the_written_files(finished_run):
    out, report = finished_run
    assert json.loads((out / "report.json").read_text()) == report
    assert {path.name for path in out.glob("*.png")} == {
        "loss.png",
        "magnetisation.png",
        "observables.png",
    }
    generator, held_out = tnr.load(out / "model.h5"), tnr.load(out / "held_out.h5")
    noise = 2 * held_out.labels["field"] - 3  # the field's range [1, 2], mapped to [-1, 1]
    error = min(tnr.wasserstein(generator.states(sign * noise), held_out) for sign in (1, -1))
    assert report["model_error"] == pytest.approx(error, abs=1e-9)
    assert error < report["constant_baseline"] / 30
    replay = tnr.wasserstein(tnr.load(out / "train.h5"), held_out)
    assert report["training_baseline"] == pytest.approx(replay, abs=1e-9)
    qasm = (out / "circuit.qasm").read_text()
    assert qasm == generator.to_qasm(report["qasm_noise"])
    assert qasm.count("cx ") == report["resources"]["cnots"]
    assert [(stage["layers"], stage["cnots"]) for stage in report["stages"]] == [(1, 6), (2, 12)]
    assert set(report["seconds"]) == {"data", "compile", "train", "evaluate"}
    assert report["files"] == sorted(path.name for path in out.iterdir())
    assert report["peak_memory"] > 10**7
    assert tnr.RunConfig.from_dict(report["config"]) == tnr.RunConfig.from_dict(CONFIG)


def test_shared_data_gives_the_same_result(finished_run, tmp_path):
    config = CONFIG | {"evaluate": CONFIG["evaluate"] | {"figures": False}}
    report = tnr.run(config, tmp_path, data=tnr.make_data(config))
    assert report["wasserstein"] == pytest.approx(finished_run[1]["wasserstein"], rel=1e-6)
    assert {path.name for path in tmp_path.iterdir()} == {"report.json", "model.h5", "circuit.qasm"}


@pytest.mark.parametrize("name", ["report.json", "train.h5", "loss.png"])
def test_results_are_not_replaced_without_force(tmp_path, forbid_data_computation, name):
    (tmp_path / name).write_text("user data")
    with pytest.raises(FileExistsError, match="force=True"):
        tnr.run(CONFIG, tmp_path)
    with pytest.raises(NotADirectoryError):
        tnr.run(CONFIG, tmp_path / name, force=True)
    assert (tmp_path / name).read_text() == "user data"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"data": DATA | {"qubits": 200}, "circuit": {"layers": 40}}, "layers"),
        ({"evaluate": {"samples": 10**7}}, "pairs in `evaluate`"),
        ({"fit": {"condition": "feld"}}, "Did you mean 'field'"),
        ({"fit": {"condition": "field"}, "noise": {"uniform": [0, 1]}}, "replaces the noise"),
        ({"fit": {"transport": "exact", "regularization": 1}}, "for Sinkhorn"),
        ({"noise": {"uniform": [0, 1], "dims": 40}}, "`noise.dims` .* got 40"),
        ({"data": DATA | {"size": 10**6}}, "`data.size` is 1000000"),
    ],
)
def test_run_rejects_invalid_job_before_computing(
    tmp_path, forbid_data_computation, change, message
):
    with pytest.raises(ValueError, match=message):
        tnr.run(CONFIG | change, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_conditioned_run_is_evaluated_at_held_out_labels(tmp_path):
    data = DATA | {"field": {"normal": [1.5, 0.1]}}
    fit, sizes = {"steps": 60, "condition": "field"}, {"held_out": 9, "figures": False}
    report = tnr.run(CONFIG | {"data": data, "fit": fit, "evaluate": sizes}, tmp_path)
    generator, held_out = tnr.load(tmp_path / "model.h5"), tnr.load(tmp_path / "held_out.h5")
    generated = generator.states(held_out.labels["field"], extrapolate=True).to_dense()
    error = np.mean(1 - np.abs(np.vecdot(generated, held_out.to_dense())))
    assert report["model_error"] == pytest.approx(error, abs=1e-9)
    assert report["wasserstein"] < report["constant_baseline"] / 100


def test_held_out_states_are_checked_for_the_condition_before_training(tmp_path):
    np.savez(tmp_path / "train.npz", states=np.eye(4), g=np.arange(4))
    np.save(tmp_path / "test.npy", np.ones((1, 4)))
    data = {"kind": "file", "path": tmp_path / "train.npz", "held_out": tmp_path / "test.npy"}
    with pytest.raises(ValueError, match="held_out states have the labels"):
        tnr.run({"data": data, "fit": {"condition": "g"}}, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_data_is_kept_after_a_failed_fit(tmp_path, monkeypatch):
    monkeypatch.setattr(job, "fit", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        tnr.run(CONFIG, tmp_path)
    assert len(tnr.load(tmp_path / "train.h5")) == 20


def test_conditioned_run_out_of_steps_advises_more_steps(tmp_path):
    fit, sizes = {"steps": 2, "condition": "field"}, {"held_out": 40, "figures": False}
    data = DATA | {"qubits": 6, "size": 6, "sampling": "quantiles"}
    report = tnr.run({"data": data, "fit": fit, "evaluate": sizes}, tmp_path)
    assert report["stop"] == "out_of_steps"
    assert report["model_error"] < 2 * report["training_baseline"]
    assert "raise `steps`" in report["advice"] and "more states" not in report["advice"]
    assert "would help" not in report["verdict"]


def test_conditioned_run_reports_extrapolated_held_out_states(tmp_path):
    train = tnr.datasets.tfim(4, np.linspace(1.2, 1.6, 12))
    held_out = tnr.datasets.tfim(4, [1.3, 1.41, 1.5, 0.6, 2.5])
    config = CONFIG | {"fit": {"steps": 60, "condition": "field"}, "evaluate": {"figures": False}}
    report = tnr.run(config, tmp_path, data=(train, held_out))
    generated = tnr.load(tmp_path / "model.h5").states(held_out.labels["field"], extrapolate=True)
    costs = 1 - np.abs(np.vecdot(generated.to_dense(), held_out.to_dense()))
    assert report["model_error"] == pytest.approx(costs.mean())
    expected = {"count": 2, "mean_error": costs[3:].mean(), "worst_error": costs[3:].max()}
    assert report["extrapolation"] == pytest.approx(expected)
    assert "2 of 5 held-out states" in report["advice"] and "that cover" in report["advice"]


def test_run_on_one_state_reports_a_training_error(tmp_path):
    config = CONFIG | {"data": {"kind": "tfim", "qubits": 4, "field": 1.5}}
    with pytest.warns(UserWarning, match="one distinct state"):
        report = tnr.run(config | {"evaluate": {"samples": 5, "figures": False}}, tmp_path)
    assert (report["held_out"], report["training_baseline"]) == (0, None)
    assert "training errors" in report["advice"] and "training errors" in report["notes"][0]
    assert "against the training state" in str(tnr.Report.from_dict(report))
    assert "held_out.h5" not in report["files"] and not (tmp_path / "held_out.h5").exists()
