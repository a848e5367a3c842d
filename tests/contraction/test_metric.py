"""The Fubini-Study metric, against finite differences of a plain simulator's states."""

import numpy as np
import pytest
import reference as ref

import tnreupload as tnr
from tnreupload.contraction import metric


def build_gate_grid(params):
    return tnr.Generator(tnr.Staircase(), params).grid_template


def compute_exact_metric(params, qubits):
    def simulate_state(angles):
        return ref.simulate_statevector(ref.list_staircase_gates(angles, 0.0), qubits)

    shifts = 1e-5 * np.eye(params.size).reshape(-1, *params.shape)
    state = simulate_state(params)
    tangents = [(simulate_state(params + s) - simulate_state(params - s)) / 2e-5 for s in shifts]
    orthogonal = tangents - np.outer(tangents @ state.conj(), state)
    return (orthogonal.conj() @ orthogonal.T).real


def unpack_band(band):
    size = band.shape[1]
    lower = sum(np.diag(row[: size - offset], -offset) for offset, row in enumerate(band[:size]))
    return lower + np.tril(lower, -1).T


@pytest.mark.parametrize("is_dense", [True, False])
@pytest.mark.parametrize("angle_count", [6, 15])
def test_metric_matches_finite_differences_of_states(angle_count, is_dense):
    params = 0.7 * np.random.RandomState(0).randn(1, 2, 3, angle_count)
    differences = [
        build_gate_grid(params + shift).gates - build_gate_grid(params - shift).gates
        for shift in 1e-5 * np.eye(angle_count)
    ]
    layer, pair, angle = np.indices(params.shape[1:]).reshape(3, -1)
    indices = (
        np.arange(params.size) if is_dense else ((pair + layer) * 2 + layer) * angle_count + angle
    )
    plan = metric.MetricPlan(is_dense, 5, (1.0,), indices)
    band, _ = plan.compute_mean_band(
        [build_gate_grid(params)], [np.concatenate(differences) / 2e-5], 0
    )
    actual = unpack_band(band)[np.ix_(indices, indices)]
    assert actual == pytest.approx(compute_exact_metric(params, 4), abs=1e-7)


def test_band_width_does_not_grow_with_the_chain():
    def compute_band_width(qubits):
        params = np.broadcast_to(0.3 * np.random.RandomState(0).randn(6), (1, 1, qubits - 1, 6))
        grid = build_gate_grid(params)
        shifted = [build_gate_grid(params + shift).gates for shift in 1e-6 * np.eye(6)]
        plan = metric.plan_metric(grid, 6, max_work=1e12, max_bytes=1e9)
        return len(
            plan.compute_mean_band([grid], [(np.concatenate(shifted) - grid.gates) / 1e-6], 1e-4)[0]
        )

    assert 6 < compute_band_width(200) == compute_band_width(400) < 6 * 100
