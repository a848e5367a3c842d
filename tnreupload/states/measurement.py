"""Exact sampling of measurement outcomes, qubit by qubit from the right end of an MPS."""

import dataclasses
import itertools

import numpy as np
from jaxtyping import Float, Inexact, Int8, Int64

from .._threads import map_in_threads, split_range
from ..circuits.gates import HADAMARD
from ..contraction import batching
from ..contraction.mpo import cast_to_real_if_exact
from .representations import MPSStates

BASES = "XYZ"
_EIGENBRAS = np.array([HADAMARD, HADAMARD @ np.diag([1, -1j]), np.eye(2)])
"""Entry [basis, outcome] is the bra of that outcome."""


def sample_outcomes(
    states: MPSStates, shots: int, basis: str, seeds: Int64[np.ndarray, " state"]
) -> Int8[np.ndarray, "state shot qubit"]:
    """Return each outcome plus twice the index of its basis in `BASES`.

    The dtype is signed, so that `1 - 2 * outcomes` gives the eigenvalues.
    """
    if basis != "random":
        rotation = cast_to_real_if_exact(_EIGENBRAS[BASES.index(basis)])
        states = dataclasses.replace(states, sites=[rotation @ site for site in states.sites])
    result = np.empty((len(states), shots, states.qubits), np.int8)

    def sample_tile(tile: tuple[slice, slice]) -> None:
        state_range, shot_range = tile
        rng = np.random.RandomState(np.random.PCG64([seeds[state_range.start], shot_range.start]))
        shot_count = shot_range.stop - shot_range.start
        result[tile] = _sample_qubits(states.select_states(state_range), shot_count, basis, rng)

    capacity = batching.CACHE_SIZE / states.bond_dimension
    tiles = split_range(len(states), capacity / shots), split_range(shots, capacity)
    map_in_threads(sample_tile, itertools.product(*tiles))
    return result


def _sample_qubits(
    states: MPSStates, shot_count: int, basis: str, rng: np.random.RandomState
) -> Int8[np.ndarray, "state shot qubit"]:
    """Sample one tile. Unless `basis` is random, `states` must be rotated to it already."""
    shape = (len(states), shot_count)
    result = np.empty((states.qubits, *shape), np.int8)
    vectors = np.repeat(states.boundary_vectors[:, :, None], shot_count, axis=2)
    for qubit, site in reversed(list(enumerate(states.sites))):
        matrices = site.swapaxes(1, 2).reshape(len(site), -1, site.shape[3])
        branches = _multiply_matrices(matrices, vectors).reshape(len(states), 2, -1, shot_count)
        zero_weights, one_weights = _compute_squared_norms(branches).swapaxes(0, 1)
        totals = zero_weights + one_weights
        if basis == "random":
            bases = rng.randint(len(BASES), size=shape)
            coherences = np.einsum("mls,mls->ms", branches[:, 0].conj(), branches[:, 1])
            zero_weights = np.choose(
                bases, [totals / 2 + coherences.real, totals / 2 + coherences.imag, zero_weights]
            )
        outcomes = rng.random_sample(shape) * totals >= zero_weights
        if basis == "random":
            bras = np.moveaxis(_EIGENBRAS[bases, outcomes.astype(int)], -1, 0)
            result[qubit] = outcomes + 2 * bases
        else:
            bras = np.array([~outcomes, outcomes])
            result[qubit] = outcomes + 2 * BASES.index(basis)
        normalizations = np.where(outcomes, totals - zero_weights, zero_weights) ** -0.5
        vectors = branches[:, 0] * (bras[0] * normalizations)[:, None]
        vectors += branches[:, 1] * (bras[1] * normalizations)[:, None]
    return result.transpose(1, 2, 0)


def _multiply_matrices(
    matrices: Inexact[np.ndarray, "#state row bond"],
    vectors: Inexact[np.ndarray, "state bond shot"],
) -> Inexact[np.ndarray, "state row shot"]:
    """Return `matrices @ vectors` without promoting real matrices, which halves the work."""
    if np.isrealobj(matrices) and np.iscomplexobj(vectors):
        return (matrices @ vectors.view(float)).view(complex)
    return matrices @ vectors


def _compute_squared_norms(
    branches: Inexact[np.ndarray, "state 2 bond shot"],
) -> Float[np.ndarray, "state 2 shot"]:
    parts = branches.view(float)
    sums = np.einsum("mhls,mhls->mhs", parts, parts)
    return sums if np.isrealobj(branches) else sums[..., ::2] + sums[..., 1::2]
