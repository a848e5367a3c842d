import numpy as np
import pytest
import reference as ref
from numpy.testing import assert_allclose
from random_generators import build_random_generator

import tnreupload as tnr
from tnreupload.contraction import engine_selection
from tnreupload.states import compression
from tnreupload.states.representations import MPSBatch, SharedBasisMPS, StatevectorBatch


def build_data(kind, qubits):
    if kind == "dense":
        return tnr.Ensemble.from_dense(ref.draw_random_vectors(60, qubits, 0))
    if kind == "mps":
        return tnr.Ensemble.from_mps([ref.draw_random_mps(qubits, 3, seed) for seed in range(8)])
    factors = [[np.cos(angle), np.sin(angle)] for angle in np.linspace(0.3, 0.31, 20)]
    return tnr.Ensemble.from_dense([ref.build_kronecker_product(*[f] * qubits) for f in factors])


@pytest.mark.parametrize(
    ("kind", "qubits", "representation"),
    [
        ("mps", 5, StatevectorBatch),
        ("mps", 13, MPSBatch),
        ("dense", 13, StatevectorBatch),
        ("family", 13, SharedBasisMPS),
    ],
)
def test_target_has_cheapest_representation_and_same_overlaps(kind, qubits, representation):
    data = build_data(kind, qubits)
    generator, list_gates = build_random_generator("real", qubits, 2)
    grid = generator.states([0.5]).parts[0][1].build_gate_grid()
    target = compression.build_training_target(data, grid, 1e-12, compression.is_real(data))
    assert type(target) is representation

    engine = engine_selection.get_engine(target.estimate_overlap_cost(grid))
    overlaps = engine.compute_overlaps(grid, target.to_bras()).to_array()[0]
    weights = target.basis_weights
    actual = overlaps[:, 0] if weights is None else weights.conj() @ overlaps[0, : weights.shape[1]]
    expected = data.to_dense().conj() @ ref.simulate_statevector(list_gates(0.5), qubits)
    assert_allclose(np.abs(actual), np.abs(expected), atol=1e-6)
