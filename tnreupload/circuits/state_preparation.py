"""Gates that prepare a low-bond approximation of an MPS, from which training starts."""

import numpy as np
from jaxtyping import Inexact, Int

from ..contraction import mps
from .gates import embed_on_second_qubit

# Unit vectors cannot fix a gauge, because symmetric states have exact zeros along them.
_GENERIC_MATRIX = np.random.RandomState(0).standard_normal((4, 4))


def truncate_state(sites: mps.Sites, max_bond: int) -> mps.Sites:
    """Return the normalised, left-canonical state with bonds of at most `max_bond`."""
    left_canonical = mps.normalize_states(sites)[0]
    return mps.normalize_states(mps.truncate_bonds(left_canonical, 1e-22, max_bond))[0]


def build_preparation_layer(state: mps.Sites) -> Inexact[np.ndarray, "pair 4 4"]:
    """Return one staircase layer that prepares the state, truncated to bond 2."""
    if len(state) == 1:
        return np.asarray(embed_on_second_qubit(complete_unitary(state[0].reshape(2, 1))))[None]
    sites = [site[0] for site in mps.truncate_bonds(truncate_state(state, 2))]
    sites[-2:] = [np.tensordot(sites[-2], sites[-1][..., 0], 1)]
    layer, signs = [], np.ones(1)
    for site in reversed(sites):
        # The signs of an SVD depend on rounding errors. Fixing them makes a fit reproducible.
        site = site * signs
        signs = np.sign(site.reshape(len(site), -1) @ _GENERIC_MATRIX[0, : site[0].size] + 1e-300)
        site = site / signs[:, None, None]
        # A gate takes the bond on its first wire and |0> on its second.
        isometry = np.pad(site, [(0, 0), (0, 0), (0, 2 - site.shape[2])]).reshape(-1, 4).T
        gate = complete_unitary(isometry)[:, [0, 2, 1, 3]]
        gate[:, 3] /= np.linalg.det(gate)
        layer.append(gate)
    return np.array(layer[::-1])


def build_product_layer(
    state: mps.Sites, rows: Int[np.ndarray, " pair"]
) -> Inexact[np.ndarray, "pair 4 4"]:
    """Return a layer that prepares the state truncated to bond 1, in any order of its gates.

    Each qubit's rotation joins the first gate on that qubit. `rows` gives the order.
    """
    rotations = [complete_unitary(site.reshape(2, 1)) for site in truncate_state(state, 1)]
    factors = np.tile(np.eye(2, dtype=rotations[0].dtype), (len(rows), 2, 1, 1))
    for qubit, rotation in enumerate(rotations):
        is_left_first = qubit == len(rows) or (qubit > 0 and rows[qubit - 1] <= rows[qubit])
        factors[qubit - is_left_first, int(is_left_first)] = rotation
    return np.array([np.kron(first, second) for first, second in factors])


def complete_unitary(isometry: Inexact[np.ndarray, "n k"]) -> Inexact[np.ndarray, "n n"]:
    """Extend orthonormal columns to a unitary of determinant 1."""
    size, column_count = isometry.shape
    unitary, upper = np.linalg.qr(np.hstack([isometry, _GENERIC_MATRIX[:size, column_count:size]]))
    unitary *= np.sign(np.diag(upper) + 1e-300)
    unitary[:, -1] /= np.linalg.det(unitary)
    return np.asarray(unitary)
