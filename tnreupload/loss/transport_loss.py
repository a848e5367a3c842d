"""The transport loss for a user's own training loop."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float
from numpy.typing import ArrayLike

from .. import _checks
from ..circuits.model import to_jax_array
from ..contraction import batching
from ..contraction.backend import match_precision
from ..generator import Generator
from ..states import compression
from ..states.ensemble import Ensemble
from ..states.overlaps import convert_to_ensembles, overlaps
from ..states.representations import CircuitBatch
from .cost_evaluator import MAX_COMPRESSED_LOG_COST, CostEvaluator, estimate_mean_log_cost
from .execution import enable_training_numerics, sum_terms
from .terms import PlanTerm, evaluate_plan_terms

_TRACER_REMEDY = "Call the loss itself, `loss(params, plan)`, which JAX can trace."


class TransportLoss:
    """The training loss sum_ij plan[i, j] cost[i, j] and its gradient, for your own loop.

    `loss(params, plan)` is a JAX function. `costs` and `value_and_grad` take and return NumPy
    arrays, in double precision. They also interpolate in the noise, with an error that is checked
    at the given generator's parameters, so make a new loss after those have moved far.

    Args:
        generator: The circuit, noise and parameters.
        data: The states that index the plan's columns.
        xs: The noise values, of one category, that index its rows.
        cost: `"log"` for -log|overlap|, or `"linear"` for 1 - |overlap|.
        tolerance: The absolute error allowed in the loss.

    Examples:
        >>> import tnreupload as tnr
        >>> generator = Generator(tnr.Reuploading(layers=1), np.zeros((1, 1, 3)))
        >>> loss = TransportLoss(generator, Ensemble.from_dense([[3, 4]]), [0.0], cost="linear")
        >>> value, gradient = jax.jit(jax.value_and_grad(loss))(generator.params, np.ones((1, 1)))
        >>> round(float(value), 4), round(float(gradient[0, 0, 1]), 4)
        (0.4, -0.4)
    """

    def __init__(
        self,
        generator: Generator,
        data: Ensemble,
        xs: ArrayLike,
        *,
        cost: str = "log",
        tolerance: float = 1e-9,
    ) -> None:
        _checks.reject_tracers("xs", xs, "Use `generator.apply(params, xs).log_overlaps(data)`.")
        is_linear = _checks.validate_choice("cost", cost, ("log", "linear")) == "linear"
        tolerance = _checks.validate_positive("tolerance", tolerance)
        draws, data = convert_to_ensembles(generator=generator.states(xs), data=data)
        batch = draws.parts[0][1]
        if len(draws.parts) > 1 or not isinstance(batch, CircuitBatch):
            raise ValueError("`xs` spans several categories. Make one loss for each.")
        self.generator = generator
        with enable_training_numerics(), jax.ensure_compile_time_eval():
            can_compress = estimate_mean_log_cost(batch, data) < MAX_COMPRESSED_LOG_COST
            weight = _compute_discardable_weight(draws, data, tolerance) if can_compress else 0
            is_real = compression.is_real(data)
            evaluator = CostEvaluator.from_data(data, batch, weight, is_real, is_linear)
            self._evaluator = evaluator.refine_grid(generator, tolerance / 2)
        self._plan_shape = (len(draws), len(data))
        self._cached_terms: tuple[np.ndarray, list[PlanTerm]] | None = None

    def __call__(self, params: ArrayLike, plan: ArrayLike) -> Float[Array, ""]:
        """Return the loss as a scalar that JAX can trace and differentiate in both arguments.

        It has the precision of `params`. Every noise value is contracted, since the error of an
        interpolation cannot be checked at traced parameters.
        """
        array: Any = self.generator.to_traceable_params(params)
        coordinates = self.generator.circuit.to_coordinates(array, is_local=False)[0]
        masses = match_precision(to_jax_array("plan", plan), array)
        is_sparse = False
        if _checks.has_tracers(plan):
            self._check_plan_shape(masses.shape)
        else:
            plan = self._validate_plan(plan)
            is_sparse = self._evaluator.is_separate and batching.is_sparse_plan(plan)
        terms = self._build_indexed_terms(np.not_equal(plan, 0)) if is_sparse else self._dense_terms
        return _sum_indexed_terms(terms, coordinates, masses)

    def costs(self, params: ArrayLike | None = None) -> Float[np.ndarray, "x state"]:
        """Return the cost matrix (noise values, data states)."""
        model = self.generator.with_params(self._validate_params(params))
        with enable_training_numerics():
            log_costs = self._evaluator.compute_log_costs(model, is_local=False)
        return -np.expm1(-log_costs) if self._evaluator.is_linear else log_costs

    def value_and_grad(
        self, plan: ArrayLike, params: ArrayLike | None = None
    ) -> tuple[float, np.ndarray]:
        """Return the loss and its gradient, at `params` or else at the generator's."""
        _checks.reject_tracers("plan", plan, _TRACER_REMEDY)
        params = self._validate_params(params)
        coordinates, base = self.generator.circuit.to_coordinates(params, is_local=False)
        with enable_training_numerics():
            if self._cached_terms is None or not np.array_equal(plan, self._cached_terms[0]):
                plan = self._validate_plan(plan)
                self._cached_terms = plan, self._evaluator.build_terms(self.generator, base, plan)
            value, gradient = sum_terms(evaluate_plan_terms(self._cached_terms[1], coordinates))
        return value, gradient.reshape(params.shape)

    @functools.cached_property
    def _dense_terms(self) -> list[PlanTerm]:
        return self._build_indexed_terms(np.ones(self._plan_shape, bool))

    def _build_indexed_terms(self, support: Bool[np.ndarray, "x state"]) -> list[PlanTerm]:
        """Return terms of NumPy arrays that hold, for each mass, 1 + its flat index, or 0."""
        base = self.generator.circuit.to_coordinates(self.generator.params, is_local=False)[1]
        evaluator = dataclasses.replace(self._evaluator, node_count=len(support))
        indices = support * np.arange(1, support.size + 1).reshape(support.shape)
        with jax.enable_x64(True), jax.ensure_compile_time_eval():
            return jax.tree.map(np.asarray, evaluator.build_terms(self.generator, base, indices))

    def _validate_plan(self, plan: ArrayLike) -> Float[np.ndarray, "x state"]:
        array = _checks.validate_real_array("plan", plan)
        self._check_plan_shape(array.shape)
        if array.min() < 0:
            raise ValueError(f"`plan` must be non-negative, got {array.min()}.")
        return array

    def _check_plan_shape(self, shape: tuple[int, ...]) -> None:
        if shape != self._plan_shape:
            raise ValueError(f"`plan` must have shape {self._plan_shape}, got {shape}.")

    def _validate_params(self, params: ArrayLike | None) -> np.ndarray:
        _checks.reject_tracers("params", params, _TRACER_REMEDY)
        own = self.generator.params
        array = own if params is None else _checks.validate_real_array("params", params)
        if array.shape != own.shape:
            raise ValueError(f"`params` must have shape {own.shape}, got {array.shape}.")
        return array


@jax.jit
def _sum_indexed_terms(
    terms: list[PlanTerm], coordinates: Array, plan: Float[Array, "x state"]
) -> Float[Array, ""]:
    """Replace the indices in `terms` by the masses of `plan`, and add the terms."""
    masses, values = jnp.pad(plan.ravel(), (1, 0)), []
    for term in terms:
        bras = jax.tree.map(lambda array: match_precision(array, coordinates), term.bras)
        shard: Any = term.shard._replace(plan=masses[term.shard.plan])  # type: ignore[arg-type]
        values.append(
            _evaluate_term(dataclasses.replace(term, bras=bras, shard=shard), coordinates)
        )
    return jnp.stack(values).sum()


@jax.custom_jvp
def _evaluate_term(term: PlanTerm, coordinates: Array) -> Float[Array, ""]:
    return term(coordinates)[0]


@_evaluate_term.defjvp
def _differentiate_term(primals: Any, tangents: Any) -> tuple[Array, Array]:
    """Use the term's own gradient, whose memory is bounded, in forward and in reverse mode."""
    (term, coordinates), (term_tangent, direction) = primals, tangents
    value, gradient, log_costs = term(coordinates)
    costs = -jnp.expm1(-log_costs) if term.is_linear else log_costs
    return value, jnp.vdot(gradient, direction) + jnp.vdot(costs, term_tangent.shard.plan)


def _compute_discardable_weight(draws: Ensemble, data: Ensemble, tolerance: float) -> float:
    """Return the weight that the data can lose while the loss changes by under `tolerance / 2`.

    The discarded component overlaps only the part of a draw outside the shared basis, whose norm
    is at most the distance to the nearest data state.
    """
    magnitudes = np.abs(overlaps(draws, data))
    outside_weight = max(1 - magnitudes.max(1).min() ** 2, tolerance)
    return float(min(tolerance, tolerance**2 / outside_weight) * magnitudes.min() ** 2 / 4)
