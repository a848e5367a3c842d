"""`TracedStates` of each kind of circuit, against a plain simulator."""

import jax
import numpy as np
import pytest
import reference as ref
from random_generators import build_random_generator

import tnreupload as tnr


@pytest.mark.parametrize(("kind", "qubits"), [("complex", 4), ("complex", 13), ("chain", 13)])
def test_traced_states_match_a_plain_simulator(kind, qubits):
    generator, list_gates = build_random_generator(kind, qubits, 2)
    vectors = np.array([ref.simulate_statevector(list_gates(x), qubits) for x in (-0.5, 0.7)])
    others = [ref.draw_random_mps(qubits, 2, 0)]
    states = tnr.TracedStates(generator.build_gate_grid_at(np.array([[-0.5], [0.7]])))
    with jax.enable_x64(True):
        actual = states.expectation("XY", sites=[1, 3]), states.entropy(3), states.overlaps(others)
    operator = ref.build_sparse_pauli("XY", [1, 3], qubits)
    assert np.asarray(actual[0]) == pytest.approx(ref.compute_expectation(vectors, operator).real)
    assert np.asarray(actual[1]) == pytest.approx(ref.compute_entropy(vectors, 3))
    overlaps = vectors.conj() @ ref.to_normalized_vector(others[0])
    assert np.abs(actual[2])[:, 0] == pytest.approx(np.abs(overlaps))
