"""Transport plans and Wasserstein distances between uniform weights, solved on the host."""

from .distances import compute_constant_baseline, compute_cost_matrix, swap_test, wasserstein
from .plans import (
    MAX_PAIRS,
    check_transport_size,
    compute_transport_distance,
    transport_plan,
    transport_potentials,
)

__all__ = [
    "MAX_PAIRS",
    "check_transport_size",
    "compute_constant_baseline",
    "compute_cost_matrix",
    "compute_transport_distance",
    "swap_test",
    "transport_plan",
    "transport_potentials",
    "wasserstein",
]
