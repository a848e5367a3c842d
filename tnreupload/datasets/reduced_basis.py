"""The Rayleigh-Ritz solution of many Hamiltonians in the span of a few solved ones, the anchors."""

import dataclasses
import itertools

import numpy as np
from jaxtyping import Float, Inexact

from .._threads import map_in_threads, split_range
from ..contraction import mpo, mps
from ..states.representations import SharedBasisMPS
from .dmrg import TYPICAL_EXCITATION, Accuracy, estimate_rounding_error
from .ground_state_search import GroundState
from .initial_states import merge_into_block
from .local_operator import LocalOperator, compute_gram_matrix, subtract_local_energies
from .symmetries import build_penalties

type RowValues = Float[np.ndarray, " row"]

MIN_GAP = 1e-3
"""Below this gap, a variance at the level of the truncation error no longer bounds the error."""

_BATCH_ELEMENTS = 2**20


@dataclasses.dataclass(frozen=True)
class Projection:
    """The lowest state in the anchors' span, for each row.

    Energies, variances and gaps are in units of the row's own scale, and exclude its offset.
    """

    states: SharedBasisMPS
    energies: RowValues
    variances: RowValues
    gaps: RowValues
    scales: RowValues
    offsets: RowValues


class AffineRows:
    """The Hamiltonians `parts[0] + sum_k points[row, k] * parts[k + 1]`.

    Their energies in the state `reference` are subtracted, to keep the variances precise.
    """

    def __init__(
        self,
        parts: list[mps.Sites],
        points: Float[np.ndarray, "row coupling"],
        reference: mps.Sites,
    ) -> None:
        operators = [LocalOperator.from_mpo(part) for part in parts]
        factors = np.column_stack([np.ones(len(points)), points])
        tensors = [operator.tensors for operator in operators]
        centered = [subtract_local_energies(part, reference) for part in tensors]
        self.operators = [part for part, _ in centered]
        self.offsets = factors @ [operator.offset for operator in operators]
        factors = factors * [operator.scale for operator in operators]
        largest = np.abs(factors).max(1, keepdims=True)
        factors /= largest
        norms = np.sqrt(np.abs(np.vecdot(factors @ compute_gram_matrix(tensors), factors)))
        self.scales = norms * largest[:, 0]
        self.factors = factors / norms[:, None]
        self.reference_energies = self.factors @ [energy for _, energy in centered]

    def project(self, anchors: list[GroundState], accuracy: Accuracy) -> Projection:
        block = merge_into_block(
            [anchor.solution.sites for anchor in anchors], accuracy.cutoff / 10
        )
        centered = self.operators
        pairs = list(itertools.combinations_with_replacement(range(len(centered)), 2))
        products = [mpo.multiply_operators(centered[a], centered[b]) for a, b in pairs]
        # The span can contain traces of another sector, which may be just as low.
        penalties = build_penalties(anchors[0].sector, len(block))
        matrices = map_in_threads(
            lambda operator: mps.compute_matrix_elements(block, operator)[0],
            [*centered, *products, *penalties],
        )
        linear, quadratic, penalty = np.split(
            np.array(matrices), np.cumsum([len(centered), len(pairs)])
        )
        squares = np.column_stack(
            [self.factors[:, a] * self.factors[:, b] * (1 + (a != b)) for a, b in pairs]
        )
        results = [
            _solve_ritz_problems(
                np.tensordot(self.factors[rows], linear, 1),
                np.tensordot(squares[rows], quadratic, 1),
                2 * penalty.sum(0),
            )
            for rows in split_range(len(squares), _BATCH_ELEMENTS / linear[0].size)
        ]
        weights, energies, variances, gaps = map(np.concatenate, zip(*results, strict=True))
        states, energies = SharedBasisMPS(block, weights), energies + self.reference_energies
        return Projection(states, energies, variances, gaps, self.scales, self.offsets)


def _solve_ritz_problems(
    hamiltonians: Inexact[np.ndarray, "row basis basis"],
    squares: Inexact[np.ndarray, "row basis basis"],
    penalty: Inexact[np.ndarray, "basis basis"],
) -> tuple[Inexact[np.ndarray, "row basis"], RowValues, RowValues, RowValues]:
    """Return each row's lowest vector, its energy and variance, and the gap above it."""
    levels, vectors = np.linalg.eigh(mpo.cast_to_real_if_exact(hamiltonians + penalty))
    weights = vectors[:, :, 0]
    # The first basis state overlaps every state of the range, so it can fix their phases.
    weights = weights * np.where(weights[:, :1] == 0, 1, np.sign(weights[:, :1]).conj())
    energies, second_moments = (
        np.einsum("mi,mij,mj->m", weights.conj(), matrices, weights).real
        for matrices in (hamiltonians, squares)
    )
    gaps = levels[:, 1] - levels[:, 0] if levels.shape[1] > 1 else np.full(len(levels), np.inf)
    return weights, energies, np.abs(second_moments - energies**2), gaps


def compute_variance_excess(
    projection: Projection, gaps: RowValues, anchor_indices: list[int], tolerance: float
) -> RowValues:
    """Return each row's variance over the allowed one, which is infinite without a gap.

    The energy error is at most variance / gap, and the infidelity at most variance / gap**2.
    """
    qubits, clipped = projection.states.qubits, np.clip(gaps, 0, 1)
    allowed = tolerance * qubits * np.minimum(clipped, 3 * clipped**2)
    # No row can be more accurate than the anchors, whose truncation errors have high energy.
    floor = min(1.5 * projection.variances[anchor_indices].max(), 1.5 * tolerance * qubits)
    allowed = np.maximum(allowed, floor) + estimate_rounding_error(qubits)
    excess = np.where(gaps < MIN_GAP, np.inf, projection.variances / allowed)
    excess[anchor_indices] = 0
    return excess


def estimate_errors(
    projection: Projection, gaps: RowValues, anchors: list[GroundState], tolerance: float
) -> RowValues:
    """Return each row's energy error, in units of its scale."""
    allowed = tolerance * projection.states.qubits
    bounds = projection.variances / np.clip(gaps, MIN_GAP, TYPICAL_EXCITATION)
    return np.maximum(np.minimum(bounds, allowed), max(anchor.solution.error for anchor in anchors))
