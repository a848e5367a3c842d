"""The few-qubit benchmark sets of Wang and Wu, and of QuDDPM (Zhang, Xu, Chen and Zhuang)."""

from collections.abc import Mapping

import numpy as np
from jaxtyping import Inexact

from .. import _checks, _memory
from ..contraction.mpo import PAULI
from ..distributions import Uniform
from ..states.ensemble import Ensemble
from .couplings import build_coupling_table


def ring(
    size: int, *, axis: str = "Y", seed: int | None = None, sampling: str = "random"
) -> Ensemble:
    """Return one-qubit states, uniform on the great circle perpendicular to `axis`.

    For `"Y"` they are Ry(phi)|0>. The label is `"angle"`.

    Examples:
        >>> ring(8, seed=0)
        <Ensemble of 8 states on 1 qubits, labels ['angle']>
    """
    _checks.validate_choice("axis", axis, "XYZ")
    labels = build_coupling_table({"angle": Uniform(0, 2 * np.pi)}, size, seed, sampling)
    initial_state = np.ones(2) if axis == "Z" else np.array([1.0, 0])
    half_angles = labels["angle"][:, None] / 2
    vectors = np.cos(half_angles) * initial_state - 1j * np.sin(half_angles) * (
        PAULI[axis] @ initial_state
    )
    return _build_ensemble(vectors, labels, "ring", seed, axis=axis)


def cluster(qubits: int, scale: float, size: int, *, seed: int | None = None) -> Ensemble:
    """Return |0...0> plus `scale` times c_z times each other basis state z, normalised.

    Each c_z has standard normal real and imaginary parts.
    """
    qubits = _checks.validate_integer("qubits", qubits, 1, 26)
    scale = _checks.validate_number("scale", scale)
    size = _checks.validate_integer("size", size, 1, _checks.MAX_STATES)
    _memory.check_available_memory(
        64 * size * 2**qubits, "This cluster", "Use fewer qubits or states."
    )
    vectors = scale * _checks.create_rng(seed).standard_normal((size, 2**qubits, 2)) @ [1, 1j]
    vectors[:, 0] = 1
    return _build_ensemble(vectors, {}, "cluster", seed, scale=scale)


def correlated_noise(size: int, *, seed: int | None = None) -> Ensemble:
    """Return exp(-i d P)|psi> on two qubits, for d uniform on [-pi/3, pi/3].

    P is XX with probability 0.8, and otherwise ZZ. The labels are `"angle"` and `"pauli"`.
    """
    draws = build_coupling_table(
        {"d": Uniform(-np.pi / 3, np.pi / 3), "p": Uniform(0, 1)}, size, seed
    )
    psi = np.sqrt([0.1, 0.55, 0, 0.35]) * np.exp(1j * np.array([0.8, 1.7, 0, 2.4]))
    x_image, z_image = (np.kron(PAULI[letter], PAULI[letter]) @ psi for letter in "XZ")
    angle, is_x = draws["d"][:, None], draws["p"] < 0.8
    vectors = np.cos(angle) * psi - 1j * np.sin(angle) * np.where(is_x[:, None], x_image, z_image)
    labels = {"angle": draws["d"], "pauli": np.where(is_x, "XX", "ZZ")}
    return _build_ensemble(vectors, labels, "correlated noise", seed)


def _build_ensemble(
    vectors: Inexact[np.ndarray, "state amplitude"],
    labels: Mapping[str, np.ndarray],
    origin: str,
    seed: int | None,
    **settings: str | float,
) -> Ensemble:
    ensemble = Ensemble.from_dense(vectors, labels)
    ensemble.provenance = {
        "origin": origin,
        "seed": None if seed is None else int(seed),
        **settings,
    }
    return ensemble
