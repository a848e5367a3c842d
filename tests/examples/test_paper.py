"""The paper's experiments at small sizes, and their QuDDPM baseline."""

import json
import subprocess
import sys
import types
from pathlib import Path

import jax
import matplotlib.image
import numpy as np
import pytest
import reference as ref
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.optimize import linprog

import tnreupload as tnr

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples" / "paper"
sys.path.append(str(EXAMPLES))

import against_quddpm  # noqa: E402
import entanglement  # noqa: E402
import ising_chain  # noqa: E402
import quddpm  # noqa: E402
import ring  # noqa: E402
import run_all  # noqa: E402
import runner  # noqa: E402
import training  # noqa: E402
import two_rings  # noqa: E402

OUTCOME_MASKS = pytest.mark.parametrize("outcome_mask", [quddpm.ANY_OUTCOME, quddpm.POST_SELECTED])


def read_outputs(experiment, directory):
    """Return a quick run's records, and the body of its Markdown table by first column."""
    assert matplotlib.image.imread(directory / f"{experiment.NAME}.png").std() > 0.05
    document = json.loads((directory / f"{experiment.NAME}.json").read_text())
    text = (directory / f"{experiment.NAME}.md").read_text(encoding="utf-8")
    title, _, _header, _rule, *lines = text.splitlines()
    assert document["quick"] and "quick run" in title
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]
    return document["records"], {label: cells for label, *cells in rows}


def run_quick(experiment, directory):
    runner.main([experiment], ["--out", str(directory), "--quick", "--workers", "1"])
    return read_outputs(experiment, directory)


def assert_cells_match(cells, expected):
    """Compare printed cells with numbers, to within the rounding of two significant digits."""
    assert_allclose([float(cell) for cell in cells], expected, rtol=0.05)


def test_ring_is_learnt_and_tabulated(tmp_path, capsys):
    (paper, default), table = run_quick(ring, tmp_path)
    assert (tmp_path / "ring.md").read_text(encoding="utf-8") in capsys.readouterr().out
    assert len(paper["losses"]) == training.QUICK_EPOCH_COUNT
    assert paper["off_ring"] < 0.03 < paper["off_ring_by_epoch"][0][1]
    assert default["off_ring"] <= 1e-4 and default["wasserstein"] <= 0.01
    mean_squares = [np.mean(np.square(record["bloch"][1])) for record in (paper, default)]
    assert default["off_ring"] == pytest.approx(mean_squares[1])
    assert_cells_match(table["Mean `<Y>^2`, median"][:2], mean_squares)
    assert_cells_match(table["W, median"][:2], [paper["wasserstein"], default["wasserstein"]])
    assert table["W, largest"][2] == "default <= 0.01: met"


def test_ring_table_summarizes_the_seeds_of_each_method():
    values = {
        training.PAPER: [(2e-3, 0.3), (9e-3, 0.1), (1e-3, 0.8)],
        training.DEFAULT: [(2e-4, 2e-3), (1e-6, 9e-3), (3e-6, 1e-3)],
    }
    history = [(1, 0.9), (11, 0.8), (21, 0.04), (31, 0.02)]
    records = [
        {"training": method, "off_ring": y, "wasserstein": w, "off_ring_by_epoch": history}
        for method, seeds in values.items()
        for y, w in seeds
    ]
    assert ring.build_table(records)[:7] == [
        ["Over the seeds", "paper's recipe", "default training", "target"],
        ["Mean `<Y>^2`, smallest", 1e-3, 1e-6, ""],
        ["Mean `<Y>^2`, median", 2e-3, 3e-6, "recipe near 0.001: 2.00 times that"],
        ["Mean `<Y>^2`, largest", 9e-3, 2e-4, "default <= 0.0001: MISSED"],
        ["Mean `<Y>^2`, median over the later half of the epochs", pytest.approx(0.03), "", ""],
        ["W, median", 0.3, 2e-3, ""],
        ["W, largest", 0.8, 9e-3, "default <= 0.01: met"],
    ]


def test_two_rings_script_runs_in_worker_processes(tmp_path):
    command = [sys.executable, EXAMPLES / "two_rings.py", "--quick", "--out", "new directory"]
    subprocess.run(command, cwd=tmp_path, check=True)
    records, table = read_outputs(two_rings, tmp_path / "new directory")
    for index, axis in (1, "Y"), (2, "Z"):
        paper, default = (record[axis] for record in records)
        assert paper["wasserstein"] < 0.1
        assert default["off_ring"] <= 5e-4 and default["wasserstein"] <= 0.01
        mean_squares = [np.mean(np.square(scores["bloch"][index])) for scores in (paper, default)]
        assert_cells_match(table[f"Ring around {axis}: mean `<{axis}>^2`"][:2], mean_squares)
        distances = [paper["wasserstein"], default["wasserstein"]]
        assert_cells_match(table[f"Ring around {axis}: W"][:2], distances)


def test_circuit_is_compared_with_both_forms_of_quddpm(tmp_path):
    (shallow, deep), table = run_quick(against_quddpm, tmp_path)
    selected, unselected = against_quddpm.POST_SELECTED, against_quddpm.ANY_OUTCOME
    assert [deep[name]["parameters"] for name in (training.DEFAULT, unselected)] == [60, 180]
    assert deep[training.DEFAULT]["wasserstein"] < 0.01 < shallow[training.DEFAULT]["wasserstein"]
    assert deep[unselected]["wasserstein"] < 0.025 < deep[selected]["wasserstein"] < 0.08
    assert deep[unselected]["success"] == pytest.approx(1)
    assert deep[selected]["success"] < shallow[selected]["success"] < 1
    assert [table["1"][0], table["5"][0]] == ["12, 36", "60, 180"]
    distances = [deep[name]["wasserstein"] for name in (*training.METHODS, selected, unselected)]
    expected = [*distances, deep[selected]["success"], deep[unselected]["off_ring"]]
    assert_cells_match(table["5"][1:], expected)


def test_ising_chain_is_learnt_and_tabulated(tmp_path):
    (paper, default), table = run_quick(ising_chain, tmp_path)
    assert default["model_error"] < default["constant_baseline"] / 10
    assert default["model_error"] < paper["model_error"] < 0.02
    assert_allclose(np.mean(default["magnetisation"]), np.mean(paper["data_magnetisation"]), 5e-3)
    for label, key in [
        ("Model error", "model_error"),
        ("W, 100 samples to the data", "wasserstein"),
        ("Constant baseline", "constant_baseline"),
    ]:
        assert_cells_match(table[label][:2], [paper[key], default[key]])
    # By Hellmann-Feynman, M = -(dE/dg) / N, where -E is the sum of the free-fermion energies.
    fields = 1.3 + 0.2 * (np.arange(100) + 0.5) / 100
    left, _, right = np.linalg.svd(fields[:, None, None] * np.eye(3) + np.eye(3, k=1))
    exact = np.einsum("gik,gki->g", left, right) / 3
    printed = [float(number) for number in table["M of the data"][1].split("+-")]
    assert printed == pytest.approx([exact.mean(), exact.std()], abs=1e-4)


def test_entropy_targets_are_reached_and_tabulated(tmp_path):
    records, table = run_quick(entanglement, tmp_path)
    for models, limit in entanglement.LIMITS.items():
        max_errors = []
        for method, tolerance in (training.PAPER, 0.2), (training.DEFAULT, limit):
            targets, *entropies = entanglement.collect_entropies(records, method, models)
            assert targets.tolist() == [0, 1]
            max_errors.append(np.abs(entropies - targets).max())
            assert max_errors[-1] <= tolerance
        assert_cells_match(table[f"{models.capitalize()}: of any sample"][:2], max_errors)


def test_one_outlying_sample_misses_the_entropy_target():
    point = {"target": 0.5, "mean": 0.5, "lowest": 0.49, "highest": 0.5}
    records = [
        {"training": method, "models": models, "entropies": [point]}
        for method in training.METHODS
        for models in entanglement.LIMITS
    ]
    _, per_target, _, one_model, _ = entanglement.build_table(records)
    assert per_target[2] == pytest.approx(0.01)
    assert per_target[3].endswith("MISSED") and one_model[3].endswith("met")


@pytest.mark.parametrize(
    ("output_name", "options", "message"),
    [
        ("", [], "pass --overwrite"),
        ("entanglement.json", ["--overwrite"], "cannot be written"),
        ("other", ["--workers", "0"], "--workers must be 1 or more, got 0"),
    ],
)
def test_invalid_arguments_are_rejected_before_any_job(
    tmp_path, capsys, output_name, options, message
):
    existing = tmp_path / "entanglement.json"
    existing.write_text("earlier")
    with pytest.raises(SystemExit):
        runner.main(run_all.EXPERIMENTS, ["--out", str(tmp_path / output_name), *options])
    assert message in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [existing] and existing.read_text() == "earlier"


def create_experiment(job=dict, draw_figure=lambda _: Figure()):
    return types.SimpleNamespace(
        NAME="test",
        TITLE="Test",
        list_jobs=lambda quick: [job],
        build_table=lambda _: [["header"]],
        draw_figure=draw_figure,
    )


def test_interrupted_overwrite_keeps_all_files_of_the_earlier_run(tmp_path):
    def raise_interrupt(_):
        raise KeyboardInterrupt

    paths = [tmp_path / f"test.{suffix}" for suffix in ("json", "md", "png")]
    for path in paths:
        path.write_text("earlier")
    experiment = create_experiment(draw_figure=raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        runner.main([experiment], ["--out", str(tmp_path), "--workers", "1", "--overwrite"])
    assert [path.read_bytes() for path in paths] == [b"earlier"] * 3


def test_files_of_a_run_that_finished_meanwhile_are_not_replaced(tmp_path):
    experiment = create_experiment(job=lambda: {"size": (tmp_path / "test.md").write_text("other")})
    with pytest.raises(FileExistsError):
        runner.main([experiment], ["--out", str(tmp_path), "--workers", "1"])
    assert [path.read_text() for path in tmp_path.iterdir()] == ["other"]


def test_interrupted_fit_returns_no_result():
    def interrupt_training(step):
        if step.step == 3:
            raise KeyboardInterrupt

    options = {"circuit": tnr.Reuploading(ring.LAYER_COUNT), "callbacks": [interrupt_training]}
    with pytest.raises(KeyboardInterrupt):
        training.fit_data(ring.generate_training_states(), training.PAPER, True, **options)


def test_docs_show_each_figure():
    page = (ROOT / "docs" / "paper.md").read_text(encoding="utf-8")
    for experiment in run_all.EXPERIMENTS:
        figure = f"figures/paper/{experiment.NAME}.png"
        assert f"({figure})" in page and (ROOT / "docs" / figure).is_file()


def compute_kraus_operators(angles):
    """Simulate a backward step gate by gate, and return its matrix for each ancilla outcome."""
    entanglers = [(np.diag([1, 1, 1, -1]), pair) for pair in [(0, 1), (1, 2)]]
    gates = []
    for layer in angles:
        gates += [(ref.build_rotation(*euler), (n,)) for n, euler in enumerate(layer)] + entanglers
    columns = [
        ref.simulate_statevector(gates, 3, ref.build_kronecker_product(basis, [1, 0], [1, 0]))
        for basis in np.eye(2)
    ]
    return np.reshape(columns, (2, 2, 4)).T


def draw_random_angles(*shape):
    return np.random.RandomState(0).uniform(0, 2 * np.pi, (*shape, *quddpm.STEP_SHAPE))


@OUTCOME_MASKS
def test_quddpm_samples_follow_the_density_matrix(outcome_mask):
    angles, density = draw_random_angles(3), np.eye(2) / 2
    for step in angles:
        density = sum(
            k @ density @ k.conj().T for k in compute_kraus_operators(step)[outcome_mask == 1]
        )
    samples, success = quddpm.QuDDPM(angles, outcome_mask).sample(4000, seed=0)
    assert success == pytest.approx(np.trace(density).real, rel=0.03)
    for pauli in "XYZ":
        exact = np.trace(density @ ref.build_pauli_matrix(pauli)) / np.trace(density)
        assert samples.expectation(pauli).mean() == pytest.approx(exact.real, abs=0.04)


@OUTCOME_MASKS
def test_quddpm_loss_is_the_exact_distance_with_its_gradient(outcome_mask):
    inputs, targets = ref.draw_random_vectors(200, 1, seed=0), ref.draw_random_vectors(4, 1, seed=1)

    def build_transport_problem(angles):
        outputs = np.concatenate(
            [inputs @ k.T for k in compute_kraus_operators(angles)[outcome_mask == 1]]
        )
        norms = np.linalg.norm(outputs, axis=1)
        return norms**2 / (norms @ norms), 1 - np.abs(outputs.conj() @ targets.T) / norms[:, None]

    def solve_primal(angles):
        masses, cost = build_transport_problem(angles)
        marginal_constraints = [
            np.kron(np.eye(len(cost)), np.ones(4)),
            np.kron(np.ones(len(cost)), np.eye(4)),
        ]
        return linprog(
            cost.ravel(), A_eq=np.vstack(marginal_constraints), b_eq=[*masses, *np.full(4, 1 / 4)]
        )

    def evaluate_dual(angles, potentials):
        masses, cost = build_transport_problem(angles)
        return masses @ (cost - potentials).min(1) + potentials.mean()

    def estimate_derivative(function, step):
        return (
            (function(angles + step * direction) - function(angles - step * direction)) / 2 / step
        )

    angles, direction = draw_random_angles(2)
    exact = solve_primal(angles)
    optimal_potentials = exact.eqlin.marginals[-4:]
    # At the optimum three states are tied between two targets, so the loss is not smooth.
    perturbed_potentials = optimal_potentials + 1e-4 * np.arange(4)
    with jax.enable_x64(True):
        loss = jax.jit(jax.value_and_grad(quddpm.compute_dual_loss))
        value = float(loss(angles, inputs, outcome_mask, targets, optimal_potentials)[0])
        derivative = np.vdot(
            loss(angles, inputs, outcome_mask, targets, perturbed_potentials)[1], direction
        )
    assert value == pytest.approx(exact.fun)
    assert derivative == pytest.approx(
        estimate_derivative(lambda point: evaluate_dual(point, perturbed_potentials), 1e-8),
        rel=1e-6,
    )
    assert derivative == pytest.approx(
        estimate_derivative(lambda point: solve_primal(point).fun, 1e-6), rel=0.05
    )


@pytest.mark.parametrize("step_count", [1, 4, 20])
def test_diffusion_takes_the_ring_to_haar_like_states(step_count):
    data = tnr.datasets.ring(4000, seed=0).to_dense()
    ensembles = quddpm.apply_diffusion(data, step_count, np.random.RandomState(0))
    squares = [
        np.mean(ref.compute_expectation(states, ref.build_pauli_matrix("Y")).real ** 2)
        for states in ensembles
    ]
    assert len(ensembles) == step_count + 1 and squares[0] == pytest.approx(0)
    assert squares[-1] == pytest.approx(1 / 3, abs=0.05)
