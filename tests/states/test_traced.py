"""`TracedStates` under JAX transformations, against a plain simulator."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reference as ref
from numpy.testing import assert_allclose
from scipy.stats import unitary_group

import tnreupload as tnr
from tnreupload.contraction import column_engine, statevector_engine
from tnreupload.contraction.gate_grid import GateGrid
from tnreupload.states.traced import TracedStates

GENERATOR = ref.build_pauli_matrix("XY")


def build_gates(qubits, angle, xp=np):
    """Return two layers of fixed complex gates, each followed by a rotation by `angle`."""
    fixed = unitary_group.rvs(4, 2 * (qubits - 1), random_state=0).reshape(1, 2, -1, 4, 4)
    return (xp.cos(angle) * np.eye(4) + 1j * xp.sin(angle) * GENERATOR) @ fixed


@pytest.mark.parametrize(("qubits", "engine"), [(4, statevector_engine), (12, column_engine)])
@pytest.mark.parametrize("differentiate", [jax.jacfwd, jax.jacrev])
def test_observables_and_derivatives_match_simulator(qubits, engine, differentiate):
    other = tnr.Ensemble.from_mps([ref.draw_random_mps(qubits, 3, 0)])
    operator = ref.build_hamiltonian(qubits, {"ZX": 1 / (qubits - 1)})

    def compute_observables(angle):
        states = TracedStates(GateGrid(build_gates(qubits, angle, jnp)))
        assert states._engine is engine
        values = [states.expectation("ZX"), states.entropy(), abs(states.overlaps(other))[0]]
        return (jnp.concatenate(values),) * 2

    def simulate_observables(angle):
        gates = build_gates(qubits, angle)[0]
        circuit = [(gates[layer, n], (n, n + 1)) for layer, n in np.ndindex(gates.shape[:2])]
        state = ref.simulate_statevector(circuit, qubits)[None]
        return np.r_[
            ref.compute_expectation(state, operator).real,
            ref.compute_entropy(state, qubits // 2),
            abs(state @ other.to_dense()[0].conj()),
        ]

    with jax.enable_x64(True):
        slopes, values = jax.jit(differentiate(compute_observables, has_aux=True))(0.3)
    assert_allclose(values, simulate_observables(0.3), atol=1e-11)
    expected = (simulate_observables(0.3 + 1e-5) - simulate_observables(0.3 - 1e-5)) / 2e-5
    assert_allclose(slopes, expected, atol=1e-7)


def test_states_pass_through_jit_and_vmap_in_single_precision():
    def build_states(angle):
        rotation = jnp.cos(angle) * np.eye(4) + jnp.sin(angle) * (1j * GENERATOR).real
        gates = jnp.tile(jnp.eye(4), (1, 2, 29, 1, 1)).at[0, 1, 0].set(rotation)
        return TracedStates(GateGrid(gates, slot_rows=(0, 0)))

    angles = np.array([0.1, 0.7])
    with jax.enable_x64(False):
        states = jax.jit(jax.vmap(build_states))(angles)
        actual = jax.jit(jax.vmap(lambda states: states.expectation("Z", sites=0)))(states)
    assert actual.dtype == np.float32
    assert_allclose(actual[:, 0], np.cos(2 * angles), atol=1e-5)


def test_entropy_gradient_is_finite_for_product_states():
    def compute_entropy(gates):
        return TracedStates(GateGrid(gates)).entropy().sum()

    entropy, gradient = jax.jit(jax.value_and_grad(compute_entropy))(
        np.tile(np.eye(4), (1, 2, 19, 1, 1))
    )
    assert entropy == 0
    assert np.isfinite(gradient).all()


def test_objective_with_complex_gates_trains_on_the_column_engine():
    def compute_objective(states, noise):
        return -states.expectation("X")

    magnetizations = [
        tnr.fit_objective(compute_objective, qubits=20, steps=steps, size=8)
        .generator.sample(8, seed=0)
        .expectation("X")
        .mean()
        for steps in (1, 4)
    ]
    assert magnetizations[1] > magnetizations[0]
