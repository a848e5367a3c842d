"""Each example runs in its quick mode, and computes correct results."""

import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import reference as ref

import tnreupload as tnr

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run_example(tmp_path, monkeypatch):
    """Run an example in an empty directory, and return its variables."""
    monkeypatch.chdir(tmp_path)

    def run_script(name):
        monkeypatch.setattr(sys, "argv", [name, "--quick"])
        return runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")

    return run_script


@pytest.mark.parametrize(
    ("name", "noise_dims", "gates"),
    [
        ("own_hamiltonian", 1, "real"),
        ("time_evolution", 1, "complex"),
        ("two_couplings", 2, "real"),
    ],
)
def test_example_learns_its_family(run_example, name, noise_dims, gates):
    variables = run_example(name)
    generator, report = variables["result"].generator, variables["report"]
    assert (generator.noise.dims, generator.circuit.gates) == (noise_dims, gates)
    assert report.wasserstein < report.constant_baseline / 5


def test_few_qubits_learns_a_curve_and_clusters(run_example):
    reports = run_example("few_qubits")["reports"]
    assert list(reports) == ["ring", "two clusters"]
    assert all(report.wasserstein < report.constant_baseline / 5 for report in reports.values())


def test_conditioned_example_is_accurate_and_keeps_an_existing_figure(run_example):
    variables = run_example("state_for_a_coupling")
    assert variables["infidelity"].max() < 1e-3
    assert variables["energy_error"].max() < 1e-3
    assert Path(variables["options"].out).read_bytes().startswith(b"\x89PNG")
    with pytest.raises(SystemExit, match="2"):
        run_example("state_for_a_coupling")


def test_fidelity_susceptibility_matches_free_fermions_and_diagonalization(run_example):
    variables = run_example("fidelity_susceptibility")
    assert np.abs(variables["relative_errors"]).max() < 0.01
    low, high = (ref.compute_ground_state(4, {"ZZ": -1, "X": -g})[1] for g in (1.099, 1.101))
    expected = 2 * (1 - abs(np.vdot(low, high))) / 0.002**2
    assert variables["exact"][0] == pytest.approx(expected, rel=1e-4)
    assert Path(variables["options"].out).read_bytes().startswith(b"\x89PNG")


def test_energy_minimization_reaches_the_ground_states(run_example):
    errors = run_example("energy_minimization")["errors"]
    assert errors.min() > -1e-12 and errors.max() < 1e-5


def test_mixed_states_match_the_cluster_and_the_ring(run_example):
    variables = run_example("mixed_states")
    assert abs(variables["population_errors"][0]) < 0.002
    assert variables["distance_ratios"][0] < 2
    impurities = 1 - np.einsum("kij,kji->k", *[variables["ring"]] * 2).real
    assert 0.005 < impurities.mean() < 0.04


def test_aer_agrees_and_gate_noise_lowers_the_magnetisation(run_example):
    variables = run_example("hardware")
    assert variables["difference"] < 1e-8
    ideal, low_noise, high_noise = variables["magnetisation_by_rate"].values()
    assert ideal == pytest.approx(
        variables["generator"].states(variables["noise"]).expectation("X")
    )
    assert all(ideal > low_noise) and all(low_noise > high_noise)
    error_without_noise, error_with_noise = variables["errors"]
    assert error_without_noise < 1e-3 < error_with_noise


def test_phases_are_classified_without_the_package(tmp_path):
    paths = [tmp_path / "train.npz", tmp_path / "test.npz"]
    for seed, path in enumerate(paths):
        data = tnr.datasets.tfim(8, tnr.Uniform(0.1, 1.9), size=100, seed=seed)
        tnr.export_arrays(path, data, shots=50, seed=seed)
    command = [sys.executable, "-X", "importtime", EXAMPLES / "classify_phases.py", *paths]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert float(process.stdout.split(": ")[1].split("%")[0]) >= 90
    imported = process.stderr.split()
    assert "numpy" in imported and "tnreupload" not in imported


def test_phase_classifier_rejects_training_states_as_test_states(tmp_path):
    path = tmp_path / "shots.npz"
    np.savez(path, outcomes=np.zeros((3, 2, 8), np.int8), field=[0.5, 0.9, 1.5])
    command = [sys.executable, EXAMPLES / "classify_phases.py", path, path]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 2
    assert "3 test states are training states" in process.stderr
