"""Gates as functions of their angles, on NumPy or JAX."""

import functools
import operator
from typing import Any

import numpy as np
from jaxtyping import Complex, Float, Inexact

from ..contraction.backend import BackendArray, get_namespace, match_precision
from ..contraction.mpo import PAULI, cast_to_real_if_exact

HADAMARD = np.array([[1.0, 1], [1, -1]]) / np.sqrt(2)
CNOT = np.eye(4)[[0, 1, 3, 2]]
CZ = np.diag([1.0, 1, 1, -1])

# The strings of a group anticommute, so the group's exponential has a closed form.
_REAL_GROUPS = [["YI", "XY", "ZY"], ["IY", "YX", "YZ"]]
CHARTS = {
    1: [["IY"]],
    3: [["IX", "IY", "IZ"]],
    6: _REAL_GROUPS,
    15: [*_REAL_GROUPS, ["XI", "ZX", "ZZ"], ["ZI", "XX", "XZ"], ["IX", "IZ", "YY"]],
}
"""The groups of Pauli strings that generate a gate, by its number of angles."""

_GENERATORS = {
    angle_count: cast_to_real_if_exact(
        np.array([[-1j * np.kron(PAULI[s[0]], PAULI[s[1]]) for s in group] for group in groups])
    )
    for angle_count, groups in CHARTS.items()
}


def compute_exponential(
    angles: Float[BackendArray, "*batch angle"],
) -> Inexact[BackendArray, "*batch 4 4"]:
    """Return the product over a chart's groups of exp(-i sum_a angle_a P_a).

    This chart is regular at the identity, where Euler angles are singular.
    """
    xp = get_namespace(angles)
    generators = _GENERATORS[angles.shape[-1]]
    vectors = angles.reshape(*angles.shape[:-1], *generators.shape[:2])
    norms = xp.sqrt((vectors * vectors).sum(-1, keepdims=True) + 1e-30)
    quaternions = xp.concatenate([xp.cos(norms), vectors * (xp.sin(norms) / norms)], axis=-1)
    bases = [np.concatenate([np.eye(4)[None], group]) for group in generators]
    factors = []
    for index in range(0, len(bases), 2):
        weights, basis = quaternions[..., index, :], bases[index]
        if index + 1 < len(bases):
            # One large product with a table is cheaper than a 4 x 4 product for every gate.
            outer = weights[..., None] * quaternions[..., index + 1, None, :]
            weights = outer.reshape(*weights.shape[:-1], -1)
            basis = (basis[:, None] @ bases[index + 1]).reshape(-1, 4, 4)
        table = match_precision(cast_to_real_if_exact(basis), angles)
        factors.append(xp.tensordot(weights, table, 1))
    return functools.reduce(operator.matmul, factors)


def rotation(
    a: Float[BackendArray, "*batch"],
    b: Float[BackendArray, "*batch"],
    c: Float[BackendArray, "*batch"],
) -> Complex[Any, "*batch 2 2"]:
    """Return the paper's R(a, b, c) = Rz(c) Ry(b) Rz(a), with the matrix on the last two axes.

    Examples:
        >>> rotation(0.0, np.pi / 2, 0.0).real.round(3).tolist()
        [[0.707, -0.707], [0.707, 0.707]]
    """
    xp = get_namespace(a, b, c)
    u = xp.exp(-0.5j * (a + c)) * xp.cos(b / 2)
    v = xp.exp(-0.5j * (a - c)) * xp.sin(b / 2)
    return xp.stack([u, -v.conj(), v, u.conj()], axis=-1).reshape(*u.shape, 2, 2)


def compute_euler_angles(
    unitaries: Inexact[BackendArray, "*batch 2 2"],
) -> Float[np.ndarray, "*batch 3"]:
    """Invert `rotation` up to a global phase. The last axis of the result is (a, b, c)."""
    determinant = np.linalg.det(unitaries).astype(complex)
    u, v = np.moveaxis(unitaries[..., 0] / np.sqrt(determinant)[..., None], -1, 0)
    polar = 2 * np.arctan2(np.abs(v), np.abs(u))
    return np.stack([-np.angle(u) - np.angle(v), polar, np.angle(v) - np.angle(u)], axis=-1)


def embed_on_second_qubit(
    gates: Inexact[BackendArray, "*batch 2 2"],
) -> Inexact[BackendArray, "*batch 4 4"]:
    """Return identity ⊗ gate."""
    product = np.eye(2, dtype=gates.dtype)[:, None, :, None] * gates[..., None, :, None, :]
    return product.reshape(*gates.shape[:-2], 4, 4)
