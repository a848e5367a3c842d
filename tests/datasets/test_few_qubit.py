"""The few-qubit benchmark sets."""

import numpy as np
import pytest
import reference

import tnreupload as tnr


@pytest.mark.parametrize("axis", "XYZ")
def test_ring_is_the_great_circle_about_its_axis(axis):
    data = tnr.datasets.ring(16, axis=axis, sampling="quantiles")
    np.testing.assert_allclose(data.expectation(axis), 0, atol=1e-12)
    angles = data.labels["angle"]
    expected = np.abs(np.cos(np.subtract.outer(angles, angles) / 2))
    np.testing.assert_allclose(np.abs(tnr.overlaps(data, data)), expected, atol=1e-12)


def test_cluster_has_the_stated_spread():
    vectors = tnr.datasets.cluster(2, 0.06, 4000, seed=0).to_dense()
    ratios = vectors[:, 1:] / vectors[:, :1]
    np.testing.assert_allclose([ratios.real.std(0), ratios.imag.std(0)], 0.06, rtol=0.05)


def test_correlated_noise_applies_the_labelled_rotation():
    data = tnr.datasets.correlated_noise(1000, seed=0)
    psi = np.sqrt([0.1, 0.55, 0, 0.35]) * np.exp([0.8j, 1.7j, 0, 2.4j])
    for state, angle, string in zip(data[:20].to_dense(), *data.labels.values(), strict=False):
        expected = reference.linalg.expm(-1j * angle * reference.build_pauli_matrix(string)) @ psi
        assert reference.compute_infidelity(state, expected) <= 1e-12
    assert np.mean(data.labels["pauli"] == "XX") == pytest.approx(0.8, abs=0.04)
    assert np.abs(data.labels["angle"]).max() == pytest.approx(np.pi / 3, abs=0.02)
