"""`fit` under CNOT limits and a target error, and with each layout."""

import json

import numpy as np
import pytest
from click.testing import CliRunner
from qiskit import qasm2

import tnreupload as tnr
from tnreupload.cli import main

pytestmark = pytest.mark.filterwarnings("ignore:The fit is no better")

DATA = tnr.datasets.tfim(6, tnr.Uniform(1.5, 3).quantiles(64))


@pytest.mark.parametrize(
    "limits",
    [{"max_cnot_depth": 8}, {"max_cnot_count": 47}, {"max_cnot_depth": 9, "max_cnot_count": 16}],
    ids=str,
)
def test_fit_grows_up_to_its_cnot_limits(limits):
    result = tnr.fit(tnr.datasets.tfim(9, tnr.Uniform(0.9, 1.1).quantiles(64)), **limits)
    circuit = qasm2.loads(result.generator.to_qasm(0))
    assert circuit.depth(lambda gate: len(gate.qubits) == 2) <= limits.get("max_cnot_depth", np.inf)
    assert circuit.count_ops()["cx"] <= limits.get("max_cnot_count", np.inf)
    assert result.generator.layers == (1 if len(limits) == 2 else 2)
    assert result.stop is tnr.Stop.CNOT_LIMIT


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"max_cnot_depth": 3}, "max_cnot_depth=4"),
        ({"max_cnot_count": 9}, "max_cnot_count=10"),
        ({"max_cnot_count": 25, "circuit": tnr.Staircase(3)}, "max_cnot_count=30"),
        ({"max_cnot_depth": 11, "circuit": tnr.Staircase(3)}, "max_cnot_depth=12"),
        ({"max_cnot_depth": 6, "circuit": tnr.Reuploading(2)}, "max_cnot_depth=7"),
    ],
)
def test_impossible_limit_names_the_smallest_value(options, expected):
    with pytest.raises(ValueError, match=expected):
        tnr.fit(DATA, **options)


def test_target_error_replaces_the_default_goal():
    loose, tight = (tnr.fit(DATA, target_error=target) for target in (1e-3, 2e-8))
    assert (loose.stop, tight.stop) == (tnr.Stop.CONVERGED,) * 2
    assert 1e-6 < loose.wasserstein <= 1e-3
    assert tight.wasserstein <= 2e-8


def test_missed_target_error_returns_the_best_model_and_the_cause():
    result = tnr.fit(DATA, circuit=tnr.Staircase(1), target_error=1e-10)
    assert result.stop is tnr.Stop.STALLED
    assert 1e-10 < result.wasserstein < result.constant_baseline / 10


def test_ladders_learn_categories():
    data = {"weak": DATA[:32], "strong": DATA[32:]}
    result = tnr.fit(data, circuit=tnr.Staircase(4, bond_qubits=2), steps=500)
    assert (result.generator.layers, result.generator.circuit.degree > 0) == (4, True)
    assert result.wasserstein < result.constant_baseline / 30


def test_segments_learn_two_labels_with_complex_gates():
    couplings = tnr.Uniform(2, 3), tnr.Uniform(0.1, 0.6)
    data = tnr.datasets.tfim(5, *couplings, size=60, sampling="quantiles")
    circuit = tnr.Staircase(2, 3, gates="complex", segment_length=3)
    result = tnr.fit(data, circuit=circuit, condition=["field", "longitudinal"], steps=400)
    assert result.wasserstein < result.constant_baseline / 30


@pytest.mark.parametrize("interrupt_step", [40, 170])
def test_fit_resumes_before_and_after_the_series_is_added(interrupt_step, tmp_path):
    def raise_interrupt(step):
        if step.step == interrupt_step:
            raise KeyboardInterrupt

    options = {"circuit": tnr.Staircase(2, segment_length=2), "steps": 200}
    checkpoint = tnr.Checkpoint(tmp_path / "fit.h5")
    first = tnr.fit(DATA, checkpoint=checkpoint, callbacks=[raise_interrupt], **options)
    assert (first.generator.circuit.degree > 0) == (interrupt_step == 170)
    resumed = tnr.fit(DATA, checkpoint=checkpoint, **options)
    assert resumed.losses == pytest.approx(tnr.fit(DATA, **options).losses, rel=1e-6)


def test_limits_and_layouts_have_command_line_flags(tmp_path):
    tnr.save(tmp_path / "data.h5", DATA)
    flags = "--segment-length 2 --max-cnot-depth 7 --max-cnot-count 99 --target-error 1e-9 --json"
    paths = [str(tmp_path / "data.h5"), "--out", str(tmp_path / "model.h5")]
    report = json.loads(CliRunner().invoke(main, ["fit", *paths, *flags.split()]).stdout)
    assert (report["stop"], report["stages"][-1]["depth"]) == ("cnot_limit", 4)
    assert tnr.load(tmp_path / "model.h5").circuit.segment_length == 2


def test_reuploading_noise_follows_the_extent_of_the_data():
    data = tnr.datasets.tfim(4, tnr.Uniform(1.3, 1.5).quantiles(64))
    result = tnr.fit(data, circuit=tnr.Reuploading(8), steps=600)
    assert result.generator.noise.high < 0.02
    assert result.wasserstein < result.constant_baseline / 10


def test_ladders_that_stall_far_from_the_data_return_a_model():
    vectors = np.random.RandomState(0).randn(2, 2**6)
    data = np.linspace([1, 0], [1, 0.3], 16) @ vectors
    circuit = tnr.Staircase(degree=1, bond_qubits=1)
    result = tnr.fit(data, circuit=circuit, max_cnot_count=30)
    assert result.generator.circuit.degree == 1
    assert result.generator.resources.cnots <= 30


def test_interrupt_after_the_last_step_keeps_the_model(monkeypatch):
    def raise_interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr("tnreupload.training.api._finalize_fit", raise_interrupt)
    result = tnr.fit(DATA, circuit=tnr.Staircase(1), steps=3)
    assert (result.stop, len(result.losses)) == (tnr.Stop.INTERRUPTED, 3)
