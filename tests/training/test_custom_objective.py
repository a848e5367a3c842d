"""Training on a user's function of the states."""

import numpy as np
import pytest
import reference as ref

import tnreupload as tnr
from tnreupload.loss.execution import enable_training_numerics
from tnreupload.training import custom_objective
from tnreupload.training.config import DEFAULT_CONFIG
from tnreupload.training.objective import ProblemRequest


@pytest.mark.parametrize("target", [0.0, 0.4, 1.0])
def test_entropy_objective_reaches_its_target(target):
    objective = tnr.entropy_objective(target)
    result = tnr.fit_objective(objective, qubits=2, circuit=tnr.Staircase(1, 1), steps=150)
    entropies = ref.compute_entropy(result.generator.sample(20, seed=0).to_dense(), 1)
    assert entropies == pytest.approx(target, abs=1e-3)


def compute_energy(states, field):
    bond_count = states.qubits - 1
    return -bond_count * states.expectation("ZZ") - states.qubits * field * states.expectation("X")


def test_energy_objective_reaches_the_ground_state():
    options = {"circuit": tnr.Staircase(2, 2, gates="real"), "noise": tnr.Uniform(1.3, 1.5)}
    generator = tnr.fit_objective(compute_energy, qubits=4, steps=300, **options).generator
    exact = ref.compute_ground_state(4, {"ZZ": -1, "X": -1.45})[1]
    assert ref.compute_infidelity(generator.states([1.45]).to_dense()[0], exact) < 1e-5


@pytest.mark.parametrize("size", [8, 64])
def test_energy_is_as_accurate_at_the_ends_of_the_range(size):
    options = {"circuit": tnr.Staircase(2, gates="real"), "noise": tnr.Uniform(1.2, 1.6)}
    result = tnr.fit_objective(compute_energy, qubits=20, size=size, steps=400, **options)
    fields = np.linspace(1.2, 1.6, 9)
    exact = [ref.compute_ising_energy(20, field) for field in fields]
    errors = (compute_energy(result.generator.states(fields), fields) - exact) / 20
    assert errors.min() > 0
    assert errors.max() < 4e-4


def test_default_circuit_grows_although_the_loss_has_an_offset():
    options = {"circuit": tnr.Staircase(gates="real"), "noise": tnr.Uniform(1.2, 1.6), "size": 12}
    generator = tnr.fit_objective(compute_energy, qubits=5, **options).generator
    fields = np.linspace(1.2, 1.6, 5)
    exact = [ref.compute_ising_energy(5, field) for field in fields]
    assert compute_energy(generator.states(fields), fields) == pytest.approx(exact, abs=5e-5)


def test_complex_gates_train_on_long_chain():
    result = tnr.fit_objective(lambda s, x: -s.expectation("X"), qubits=20, steps=2, size=8)
    assert result.losses[1] < result.losses[0]


def test_degree_that_size_does_not_determine_is_rejected():
    with pytest.raises(ValueError, match=r"size=4 .* degree=6"):
        tnr.fit_objective(compute_energy, qubits=2, circuit=tnr.Staircase(1, 6), size=4)


def test_objective_must_return_real_numbers():
    with pytest.raises(ValueError, match="Return one real"):
        tnr.fit_objective(lambda states, noise: states.to_dense(), qubits=2)


@pytest.mark.parametrize("scale", [0.01, 3.0])
def test_interpolated_loss_matches_a_simulator(scale, monkeypatch):
    monkeypatch.setattr(custom_objective, "_MIN_INTERPOLATED_WORK", 0)
    params = scale * np.random.RandomState(0).randn(5, 1, 2, 6)
    generator = tnr.Generator(tnr.Staircase(), params)
    xs = generator.noise.quantiles(64)
    objective = custom_objective.CustomObjective(
        lambda states, x: (states.expectation("Z", sites=1) + x) ** 2,
        (xs[:, None],),
        DEFAULT_CONFIG,
    )
    state = {"first_loss": 2.0, "last_loss": -1.0, "error": 1e-6}
    with enable_training_numerics():
        state, problem = objective.build_problem(state, generator, ProblemRequest(False))
    vectors = [ref.simulate_statevector(ref.list_staircase_gates(params, x), 3) for x in xs]
    values = ref.compute_expectation(np.array(vectors), ref.build_pauli_matrix("IZI")).real
    assert problem.initial.loss == pytest.approx(np.mean((values + xs) ** 2), abs=2e-7)
    assert (state["node_count"] in (10, 15)) == (scale < 1)
