"""The inputs at which a set of training inputs determines a polynomial model.

An input is covered if it passes two tests. It lies in the neighbourhood of a training input, which
excludes gaps between clusters. And its leverage is bounded, which excludes directions in which the
training inputs do not vary. All inputs here are standardised to [-1, 1].
"""

import dataclasses
import functools

import numpy as np
from jaxtyping import Bool, Float

from ..distributions import Uniform
from .noise_encoding import Points, count_terms, evaluate_polynomials

MAX_LEVERAGE = 1000.0
"""The factor by which the series may amplify the variance of an error at the training inputs."""
_MAX_BOUNDARY_LEVERAGE = 10.0
"""The same, where the inputs leave part of their box empty. Errors grow fast beyond a cluster."""
RANK_TOLERANCE = 1e-4
"""Training ignores polynomials whose relative norm on the training inputs is below this."""
_SINGULAR_VALUE_FLOOR = 1e-6
"""Keeps inputs that differ from training inputs by rounding errors below `MAX_LEVERAGE`."""
_PROBE_COUNT = 256


@dataclasses.dataclass(frozen=True, eq=False)
class Coverage:
    """The region in which the distinct `inputs` determine a series of total degree `degree`."""

    inputs: Points
    degree: int

    def contains_points(self, points: Points) -> Bool[np.ndarray, " batch"]:
        leverage = compute_leverage(self.inputs, points, self.degree)
        if self.fills_box:
            return leverage <= MAX_LEVERAGE
        return self._is_near_inputs(points) & (leverage <= _MAX_BOUNDARY_LEVERAGE)

    @functools.cached_property
    def fills_box(self) -> bool:
        """Whether the inputs have no wide gap, and lie on no plane or quadric."""
        (count, dims), probes = self.inputs.shape, list_probe_points(self.inputs)
        degree = 2 if count >= 3 * count_terms(2, dims) else 1
        is_determined = compute_leverage(self.inputs, probes, degree) <= MAX_LEVERAGE
        return bool(np.all(self._is_near_inputs(probes) & is_determined))

    def _is_near_inputs(self, points: Points) -> Bool[np.ndarray, " batch"]:
        from scipy.spatial import KDTree

        (count, dims), tree = self.inputs.shape, KDTree(self.inputs)
        # A gap in random inputs is rarely wider than the distance to this neighbour.
        neighbor_count = min(4 * (dims + 1), max(2, count // (3 * dims)), count - 1)
        radii = tree.query(self.inputs, [neighbor_count + 1])[0][:, 0]
        distances, indices = tree.query(points, range(1, neighbor_count + 2))
        return (distances <= radii[indices] + 1e-6).any(1)


def compute_leverage(inputs: Points, points: Points, degree: int) -> Float[np.ndarray, " batch"]:
    """Return phi^T (Phi^T Phi)^-1 phi, for the polynomials Phi at `inputs` and phi at a point."""
    design = evaluate_polynomials(inputs, degree)
    _, singular_values, axes = np.linalg.svd(np.linalg.qr(design, mode="r"))
    singular_values = np.pad(singular_values, (0, len(axes) - len(singular_values)))
    whitening = axes.T / np.maximum(singular_values, _SINGULAR_VALUE_FLOOR * singular_values[0])
    chunks = np.array_split(points, 1 + len(points) * len(axes) // 2**22)
    return np.concatenate(
        [((evaluate_polynomials(chunk, degree) @ whitening) ** 2).sum(1) for chunk in chunks]
    )


def list_probe_points(inputs: Points) -> Points:
    """Return points that fill the box, corners included, along the axes where `inputs` vary."""
    points = Uniform(-1, 1, dims=inputs.shape[1]).quantiles(_PROBE_COUNT).reshape(_PROBE_COUNT, -1)
    return np.where(np.ptp(inputs, axis=0) > 0, np.vstack([points, np.sign(points)]), inputs[0])


def select_degree(inputs: Points, max_degree: int) -> int:
    """Return the highest useful degree, up to `max_degree`, that the distinct `inputs` determine.

    There must be two inputs for each independent polynomial. If the inputs fill their box, the
    degree must also leave all of the box covered.
    """
    count, dims = inputs.shape
    probes, fills_box = list_probe_points(inputs), Coverage(inputs, 0).fills_box
    rank = 1
    for degree in range(1, max_degree + 1):
        if count_terms(degree, dims) > 10 * count:
            return degree - 1
        lower_rank = rank
        rank = np.linalg.matrix_rank(evaluate_polynomials(inputs, degree), rtol=RANK_TOLERANCE)
        if not lower_rank < rank <= max(count / 2, min(count, 4)) or (
            fills_box and compute_leverage(inputs, probes, degree).max() > MAX_LEVERAGE / 2
        ):
            return degree - 1
    return max_degree
