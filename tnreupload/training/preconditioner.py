"""The inverse of the damped Fubini-Study metric of a family of circuits.

Near a good fit the Hessian is close to this metric, whose eigenvalues span many decades. Two facts
make it cheap to invert. It decays with the distance between columns, so it is banded. And in a
basis of polynomials that each peak at one noise value, it splits into one metric for each value.
"""

import dataclasses
import functools
from typing import Any

import jax
import numpy as np
import scipy.linalg
from jaxtyping import Float, Int

from .._threads import map_in_threads
from ..circuits.base import BaseGates, Circuit, Features
from ..circuits.coverage import RANK_TOLERANCE
from ..contraction import metric
from ..loss.execution import compile_with_timing
from .objective import LocalProblem

_MAX_BYTES = 2**30
_MIN_SINGLE_PRECISION_DAMPING = 1e-4
"""A larger damping hides the rounding errors of a metric in single precision."""
_MIN_RELATIVE_NORM = 0.5
"""No polynomial is scaled up as if its norm on the draws were below this times the median."""
_AVERAGED_POINT_COUNT = 3
"""If the angles do not depend on the noise, the metric is the mean over this many draws."""


@dataclasses.dataclass(frozen=True)
class Preconditioner:
    """Maps a gradient to a step.

    Attributes:
        basis: The coefficients of each local polynomial.
        factors: The banded Cholesky factor for each of them. Empty if the metric is not used.
        indices: The row of those factors for each angle of the circuit.
        work: The work of building the factors.
    """

    basis: Float[np.ndarray, "term polynomial"]
    factors: tuple[Float[np.ndarray, "diagonal row"], ...] = ()
    indices: Int[np.ndarray, " angle"] | None = None
    work: float = 0.0

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        rows = self.basis.T @ gradient.reshape(len(gradient), -1)
        for row, factor in zip(rows, self.factors, strict=False):
            padded = np.zeros(factor.shape[1], factor.dtype)
            padded[self.indices] = row
            solution = scipy.linalg.cho_solve_banded((factor, True), padded, check_finite=False)
            row[:] = solution[self.indices]
        return (self.basis @ rows).reshape(gradient.shape)


def build_preconditioner(problem: LocalProblem, max_work: float) -> Preconditioner:
    """Factorise the metric at the problem's start, unless its narrowest band costs too much."""
    generator, coordinates = problem.generator, problem.initial.coordinates
    features = generator.compute_features_at(problem.draws)
    basis, draw_indices = _build_local_basis(problem, features[:, : len(coordinates)])
    plan = metric.plan_metric(
        generator.grid_template,
        coordinates.shape[-1],
        max_work=max_work / draw_indices.size,
        max_bytes=_MAX_BYTES / len(draw_indices),
    )
    if plan is None:
        return Preconditioner(basis)
    gates, derivatives = _differentiate_gates(
        generator.circuit, coordinates, features[draw_indices.ravel()], problem.base
    )
    dtype = np.dtype(np.complex64 if np.iscomplexobj(gates) else np.float32)
    if problem.damping < _MIN_SINGLE_PRECISION_DAMPING:
        dtype = gates.dtype
    gates, derivatives = np.asarray(gates, dtype), np.asarray(derivatives, dtype)

    def factorize_metric(indices: np.ndarray) -> tuple[np.ndarray, float]:
        grids = [generator.grid_template.with_gates(gates[[index]]) for index in indices]
        band, work = plan.compute_mean_band(grids, derivatives[indices], problem.damping)
        return _factorize_band(band, problem.damping), work

    groups = np.arange(draw_indices.size).reshape(draw_indices.shape)
    factors, works = zip(*map_in_threads(factorize_metric, groups), strict=True)
    slots = generator.circuit.list_gate_slots(*coordinates.shape[1:3])
    indices = plan.indices.reshape(-1, *coordinates.shape[2:])[slots, np.arange(slots.shape[1])]
    return Preconditioner(basis, factors, indices.ravel(), sum(works))


def _build_local_basis(
    problem: LocalProblem, series: Float[np.ndarray, "draw term"]
) -> tuple[Float[np.ndarray, "term polynomial"], Int[np.ndarray, "polynomial point"]]:
    """Return orthonormal polynomials that each peak at one draw, and the draws of their metrics."""
    if series.shape[1] == 1:
        count = 1 if problem.generator.circuit.series_degree == 0 else _AVERAGED_POINT_COUNT
        quantiles = (np.arange(count) + 0.5) / count
        return np.ones((1, 1)), (quantiles * len(series)).astype(int)[None]
    u, s, vh = np.linalg.svd(series / np.sqrt(len(series)), full_matrices=False)
    rank = int((s > RANK_TOLERANCE * s[0]).sum())
    u, s, vh = u[:, :rank], s[:rank], vh[:rank]
    pivots = scipy.linalg.qr(u.T, pivoting=True, mode="r")[1][:rank]
    rotation = scipy.linalg.polar(u[pivots])[0].T
    # Polynomials that are small on the quantiles are large beyond the outermost ones, where no
    # loss restrains them. A conditioned generator rejects such inputs instead.
    if not problem.generator.condition:
        s = np.maximum(s, _MIN_RELATIVE_NORM * np.median(s))
    basis, count = vh.T / s @ rotation, problem.generator.noise_map.category_count
    # Each category's mean is its constant term. Only the rest of a polynomial is scaled.
    means = np.linalg.lstsq(series[:, :count], series @ basis)[0]
    basis *= problem.series_step_scale
    basis[:count] += (1 - problem.series_step_scale) * means
    return basis, np.abs(u @ rotation).argmax(0)[:, None]


# It runs once in a round, so optimising it would take longer than all of its calls.
@functools.partial(
    compile_with_timing, static_argnums=0, compiler_options={"xla_backend_optimization_level": 0}
)
def _differentiate_gates(
    circuit: Circuit, coordinates: np.ndarray, features: Features, base: BaseGates
) -> tuple[jax.Array, Any]:
    """Return the gates, and the derivatives (batch, angle, ...) of each in its own angles."""
    angles = circuit.compute_angles(coordinates, features)

    def build_shifted_gates(shift: jax.Array) -> tuple[Any, Any]:
        gates = circuit.build_gates(angles + shift, features, base)
        return (circuit.arrange_gates(gates, angles.shape[-1]).gates,) * 2

    derivatives, gates = jax.jacfwd(build_shifted_gates, has_aux=True)(np.zeros(angles.shape[-1]))
    return gates, jax.numpy.moveaxis(derivatives, -1, 1)


def _factorize_band(band: Float[np.ndarray, "diagonal row"], damping: float) -> np.ndarray:
    """Return the Cholesky factor. A truncated band can be indefinite, and needs more damping."""
    diagonal = band[0].copy()
    while True:
        band[0] = diagonal + damping
        try:
            return scipy.linalg.cholesky_banded(band, lower=True)
        except np.linalg.LinAlgError:
            damping *= 3
