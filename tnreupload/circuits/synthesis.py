"""Decomposition of two-qubit gates into CNOTs and one-qubit gates, for whole arrays at once."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Complex, Float, Inexact, Int

from ..contraction.backend import conjugate_transpose
from ..contraction.gate_grid import GateGrid
from ..contraction.mpo import PAULI
from .export import GateList, Operation
from .gates import CNOT, HADAMARD, rotation

type _GatePair = tuple[np.ndarray, np.ndarray]
"""One-qubit gates (..., 2, 2) for the first and the second qubit."""

_PHASE = np.diag([1, 1j])
_BEFORE_CNOT = (HADAMARD @ _PHASE, _PHASE)
# Conjugation by this matrix takes real rotations to products of one-qubit gates.
_MAGIC = CNOT @ np.kron(*_BEFORE_CNOT)
_INTERACTIONS = np.array(
    [
        np.diag(conjugate_transpose(_MAGIC) @ np.kron(PAULI[p], PAULI[p]) @ _MAGIC).real
        for p in "XYZ"
    ]
)


class _Decomposition(NamedTuple):
    """Stages of one-qubit gates. `controls` names the control of the CNOT after each stage."""

    stages: list[_GatePair]
    controls: list[int | None]


def decompose_gate_grid(grid: GateGrid, slots: Int[np.ndarray, "layer pair"]) -> GateList:
    """Decompose the gates in `slots`: real ones with two CNOTs, and complex ones with three."""
    return GateList.from_operations(grid.qubits, len(grid.gates), _iterate_operations(grid, slots))


def _iterate_operations(
    grid: GateGrid, slots: Int[np.ndarray, "layer pair"]
) -> Iterator[Operation]:
    gates = np.moveaxis(np.asarray(grid.gates), 0, 2)
    is_rotation = np.isrealobj(gates) and np.all(np.linalg.det(gates) > 0)
    stages, controls = (_decompose_real if is_rotation else _decompose_complex)(gates)
    shape = (*gates.shape[:3], 2, 2)
    broadcast_stages = [[np.broadcast_to(gate, shape) for gate in stage] for stage in stages]
    positions = sorted((slot, pair) for (_, pair), slot in np.ndenumerate(slots))
    if not grid.is_staircase:
        positions.sort(key=lambda position: position[1] + grid.rows[position[0]])
    for slot, pair in positions:
        qubit = pair - grid.lead
        if qubit < 0:
            yield (0,), gates[slot, pair, :, :2, :2]
        else:
            for (first, second), control in zip(broadcast_stages, controls, strict=True):
                yield (qubit,), first[slot, pair]
                yield (qubit + 1,), second[slot, pair]
                if control is not None:
                    yield (qubit + control, qubit + 1 - control), None
        if grid.ring and pair == shape[1] - 1:
            yield (grid.qubits - 1, 0), None


def _factorize_rotations(rotations: Float[np.ndarray, "*batch 4 4"]) -> _GatePair:
    """Return the one-qubit gates whose product is a real rotation in the magic basis."""
    batch = rotations.shape[:-2]
    product = (_MAGIC @ rotations @ conjugate_transpose(_MAGIC)).reshape(*batch, 2, 2, 2, 2)
    outer = product.swapaxes(-3, -2).reshape(*batch, 4, 4)
    largest_row = np.linalg.norm(outer, axis=-1).argmax(-1)
    second = np.take_along_axis(outer, largest_row[..., None, None], axis=-2)
    second = second * np.sqrt(2) / np.linalg.norm(second, axis=-1, keepdims=True)
    first = outer @ conjugate_transpose(second) / 2
    return first.reshape(*batch, 2, 2), second.reshape(*batch, 2, 2)


def _decompose_real(gates: Float[np.ndarray, "*batch 4 4"]) -> _Decomposition:
    """Write gates of SO(4) with two CNOTs."""
    inverse = _BEFORE_CNOT[0].conj().T, _BEFORE_CNOT[1].conj().T
    return _Decomposition([_BEFORE_CNOT, _factorize_rotations(gates), inverse], [0, 0, None])


def _compute_real_eigenvectors(
    symmetric: Complex[np.ndarray, "*batch 4 4"],
) -> Float[np.ndarray, "*batch 4 4"]:
    """Diagonalise symmetric unitaries by real rotations.

    The real part of a phase times the matrix can merge two distinct eigenvalues. Four eigenvalues
    rule out at most six phases, so the best of seven always separates them.
    """
    phases = np.exp(1j * (np.pi * np.arange(7) / 7 + 0.1)).reshape(7, *[1] * symmetric.ndim)
    vectors = np.linalg.eigh((phases * symmetric).real)[1]
    residual = np.abs(np.triu(vectors.mT @ symmetric @ vectors, 1)).max((-1, -2))
    best = np.take_along_axis(vectors, residual.argmin(0)[None, ..., None, None], axis=0)[0]
    best[..., 0] *= np.sign(np.linalg.det(best))[..., None]
    return best


def _decompose_complex(gates: Inexact[np.ndarray, "*batch 4 4"]) -> _Decomposition:
    """Write any two-qubit gates with three CNOTs, by Cartan's decomposition."""
    in_magic_basis = _MAGIC.conj().T @ gates @ _MAGIC
    symmetric = in_magic_basis.mT @ in_magic_basis
    inner = _compute_real_eigenvectors(symmetric)
    phases = np.angle(np.einsum("...ji,...jk,...ki->...i", inner, symmetric, inner)) / 2
    outer = (in_magic_basis @ inner * np.exp(-1j * phases)[..., None, :]).real
    sign = np.sign(np.linalg.det(outer))
    outer[..., 0] *= sign[..., None]
    phases[..., 0] += np.pi * (sign < 0)
    # What remains between the one-qubit gates is exp(i (x XX + y YY + z ZZ)).
    x, y, z = np.moveaxis(phases @ _INTERACTIONS.T / 4, -1, 0)
    zero, half_pi = np.zeros_like(x), np.full_like(x, np.pi / 2)
    first, last = _factorize_rotations(inner.mT), _factorize_rotations(outer)
    stages: list = [
        (first[0], rotation(-half_pi, zero, zero) @ first[1]),
        (rotation(half_pi - 2 * z, zero, zero), rotation(zero, 2 * x - half_pi, zero)),
        (np.eye(2), rotation(zero, half_pi - 2 * y, zero)),
        (last[0] @ rotation(half_pi, zero, zero), last[1]),
    ]
    return _Decomposition(stages, [1, 0, 1, None])
