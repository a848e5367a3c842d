"""Costs and Wasserstein distances between ensembles."""

import numpy as np
from jaxtyping import Float

from .. import _checks
from ..states.ensemble import Ensemble
from ..states.overlaps import convert_to_ensembles, overlaps
from .plans import check_transport_size, compute_transport_distance

MAX_SHOTS = 2**31 - 1


def wasserstein(
    a: Ensemble,
    b: Ensemble,
    *,
    regularization: float | None = None,
    shots: int | None = None,
    seed: int | None = None,
) -> float:
    """Return W = min over plans of sum_ij plan[i, j] (1 - |<a_i|b_j>|), with no square root.

    Args:
        a: The first ensemble. Its states have equal weights.
        b: The second ensemble.
        regularization: Use Sinkhorn's plan, with this entropy weight in units of the cost. The
            result is that plan's cost, without the entropy term.
        shots: Estimate each overlap from this many SWAP tests.
        seed: The seed of the SWAP tests.

    Raises:
        LimitError: The plan exceeds the pair limit or the memory. No overlap was computed.

    Examples:
        >>> wasserstein(Ensemble.from_dense([[1, 0], [0, 1]]), Ensemble.from_dense([[1, 0]]))
        0.5
    """
    if regularization is not None:
        regularization = _checks.validate_positive("regularization", regularization)
    a, b = convert_to_ensembles(a=a, b=b)
    check_transport_size(len(a), len(b))
    cost = compute_cost_matrix(a, b) if shots is None else 1 - swap_test(a, b, shots, seed=seed)
    return compute_transport_distance(cost, regularization)


def swap_test(
    a: Ensemble, b: Ensemble, shots: int, *, seed: int | None = None
) -> Float[np.ndarray, "a b"]:
    """Estimate each |<a_i|b_j>| from `shots` SWAP tests.

    The test's ancilla reads 0 with probability (1 + |<a|b>|^2) / 2. A negative estimate of the
    square is clipped to zero.

    Examples:
        >>> swap_test(Ensemble.from_dense([[1, 0]]), Ensemble.from_dense([[1, 0]]), shots=100)
        array([[1.]])
    """
    shots = _checks.validate_integer("shots", shots, 1, MAX_SHOTS)
    rng = _checks.create_rng(seed)
    # The memory check of `overlaps` also covers these three real temporaries.
    zero_counts = rng.binomial(shots, (1 + (1 - compute_cost_matrix(a, b)) ** 2) / 2)
    return np.sqrt(np.maximum(2 * zero_counts / shots - 1, 0))


def compute_cost_matrix(a: Ensemble, b: Ensemble) -> Float[np.ndarray, "a b"]:
    """Return the paper's cost, 1 - |<a_i|b_j>|."""
    return np.maximum(1 - np.abs(overlaps(a, b)), 0)


def compute_constant_baseline(pairwise_costs: Float[np.ndarray, "state state"]) -> float:
    """Return the W between an ensemble and its best single state."""
    return float(pairwise_costs.mean(1).min())
