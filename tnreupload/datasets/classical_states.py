"""The lowest product states along the X, Y or Z axis, by dynamic programming over an MPO.

In a nearly classical chain with frustration or random fields, low states differ on many sites.
Local updates cannot connect them, and a tree renormalisation may discard the lowest one.
"""

import numpy as np
from jaxtyping import Inexact

from ..contraction import mpo, mps

_BEAM_WIDTH = 512
"""The prefixes kept at each bond. For two states, the search is exact up to terms of range 9."""

_ENVIRONMENT_DECIMALS = 10


def find_lowest_product_states(operator: mps.Sites, count: int) -> list[mps.Sites]:
    """Return the `count` lowest states whose spins all lie along one axis.

    `operator` is in regular form, so its last channel accumulates the completed terms.
    """
    candidates = [
        candidate
        for letter in "ZXY"
        for candidate in _search_basis(
            operator, np.linalg.eigh(mpo.cast_to_real_if_exact(mpo.PAULI[letter]))[1].T, count
        )
    ]
    candidates.sort(key=lambda candidate: candidate[0])
    return [mps.build_product_state(spinors) for _, spinors in candidates[:count]]


def _search_basis(
    operator: mps.Sites, basis: Inexact[np.ndarray, "choice 2"], count: int
) -> list[tuple[float, Inexact[np.ndarray, "site 2"]]]:
    """Return the energies and spinors of the lowest products of `basis`, by a Viterbi search."""
    environments, history = np.ones((1, 1)), []
    for tensor in operator:
        transfer = np.einsum("cs,astb,ct->acb", basis.conj(), tensor, basis)
        environments = np.tensordot(environments, transfer, 1).reshape(-1, tensor.shape[3])
        # Prefixes with the same open terms have the same continuations, so only the lowest matter.
        keys = np.round(environments[:, :-1], _ENVIRONMENT_DECIMALS)
        energies = environments[:, -1].real
        order = np.lexsort((energies, *keys.real.T, *keys.imag.T))
        is_kept = np.ones(len(order), bool)
        is_kept[count:] = (keys[order[count:]] != keys[order[:-count]]).any(1)
        kept = order[is_kept]
        kept = kept[np.argsort(energies[kept], kind="stable")[:_BEAM_WIDTH]]
        environments = environments[kept]
        history.append(kept)
    indices, choices = np.arange(len(environments)), []
    for kept in reversed(history):
        indices, choice = np.divmod(kept[indices], len(basis))
        choices.append(choice)
    spinors = basis[np.array(choices[::-1]).T]
    return list(zip(environments[:, -1].real.tolist(), spinors, strict=True))
