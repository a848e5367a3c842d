"""Optimisers: L-BFGS on the Fubini-Study metric, and any of optax's."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import jax
import numpy as np
from jaxtyping import Float

from ..loss.execution import LossTerm, compile_with_timing
from .config import TrainingConfig
from .objective import Iterate, LocalProblem
from .preconditioner import Preconditioner, build_preconditioner

_MAX_BACKTRACK_COUNT = 12
_ARMIJO_FRACTION = 1e-4


@dataclasses.dataclass(frozen=True)
class RoundBudget:
    """The number of steps in a round, and the optimiser's work before them and in each."""

    step_count: int
    setup_work: float = 0.0
    step_work: float = 0.0


class Optimizer[S](Protocol):
    """Takes steps on a `LocalProblem`. It has no mutable fields: its state S is passed along."""

    @property
    def uses_local_chart(self) -> bool:
        """Whether it acts on the circuit's regular chart, and not on the stored parameters."""

    @property
    def is_monotonic(self) -> bool:
        """Whether each step lowers the loss, so that slow progress shows that a stage is done."""

    def init(self, problem: LocalProblem, arrays: Sequence[np.ndarray]) -> tuple[S, RoundBudget]:
        """Begin a round. `arrays` is from `export_state` of the last one, or empty."""

    def step(self, problem: LocalProblem, iterate: Iterate, state: S) -> tuple[Iterate, S] | None:
        """Take one step. Return `None` if none lowers the loss."""

    def export_state(self, state: S) -> tuple[np.ndarray, ...]:
        """Return what the next round needs."""


@dataclasses.dataclass(frozen=True)
class _LBFGSState:
    preconditioner: Preconditioner
    history: tuple[Float[np.ndarray, "2 term layer pair angle"], ...]
    """The latest steps, each with the change of the gradient along it."""


@dataclasses.dataclass(frozen=True)
class MetricLBFGS:
    """L-BFGS whose initial inverse Hessian is the inverse of the damped Fubini-Study metric.

    Without history, a step is a Gauss-Newton step. The history adds the curvature that the metric
    lacks, so one metric serves a whole round. optax's L-BFGS takes no initial inverse Hessian.
    """

    config: TrainingConfig

    uses_local_chart = True
    is_monotonic = True

    def init(
        self, problem: LocalProblem, arrays: Sequence[np.ndarray]
    ) -> tuple[_LBFGSState, RoundBudget]:
        limits = self.config.min_round_length, self.config.max_round_length
        preconditioner = build_preconditioner(problem, max_work=limits[1] / 2 * problem.step_work)
        # A step solves twice with the factors, and reads the history four times.
        step_work = 4.0 * sum(factor.size for factor in preconditioner.factors)
        step_work += 10 * self.config.history_size * problem.initial.coordinates.size
        ratio = preconditioner.work / (problem.step_work + step_work)
        step_count = int(np.clip(self.config.round_work_ratio * ratio, *limits))
        state = _LBFGSState(preconditioner, tuple(arrays))
        return state, RoundBudget(step_count, preconditioner.work, step_work)

    def step(
        self, problem: LocalProblem, iterate: Iterate, state: _LBFGSState
    ) -> tuple[Iterate, _LBFGSState] | None:
        direction = _apply_inverse_hessian(state, iterate.gradient)
        if (following := _search_line(problem, iterate, -direction)) is None:
            # The history may stem from another plan, so try once without it.
            restarted = _LBFGSState(state.preconditioner, ())
            return self.step(problem, iterate, restarted) if state.history else None
        pair = np.array(
            [following.coordinates - iterate.coordinates, following.gradient - iterate.gradient]
        )
        history = (*state.history, pair) if np.vdot(*pair) > 0 else state.history
        return following, _LBFGSState(state.preconditioner, history[-self.config.history_size :])

    def export_state(self, state: _LBFGSState) -> tuple[np.ndarray, ...]:
        return state.history


def _apply_inverse_hessian(state: _LBFGSState, gradient: np.ndarray) -> np.ndarray:
    """Run the two-loop recursion of L-BFGS."""
    solve = state.preconditioner.solve
    if not state.history:
        direction = solve(gradient)
        return direction / max(1, np.sqrt(np.vdot(gradient, direction)))  # at most one radian
    curvatures, coefficients = [np.vdot(*pair) for pair in state.history], []
    for (step, change), curvature in zip(state.history[::-1], curvatures[::-1], strict=True):
        coefficients.append(np.vdot(step, gradient) / curvature)
        gradient = gradient - coefficients[-1] * change
    last_change = state.history[-1][1]
    direction = solve(gradient) * curvatures[-1] / np.vdot(last_change, solve(last_change))
    for (step, change), curvature in zip(state.history, curvatures, strict=True):
        direction += step * (coefficients.pop() - np.vdot(change, direction) / curvature)
    return direction


def _search_line(problem: LocalProblem, start: Iterate, direction: np.ndarray) -> Iterate | None:
    """Backtrack by parabolic interpolation until the loss decreases enough."""
    slope, length = np.vdot(start.gradient, direction), 1.0
    for _ in range(_MAX_BACKTRACK_COUNT if slope < 0 else 0):
        trial = problem.evaluate(start.terms, start.coordinates + length * direction)
        if trial.loss < start.loss + _ARMIJO_FRACTION * length * slope:
            return trial
        minimum = -length * slope / (2 * (trial.loss - start.loss - length * slope) + 1e-300)
        length *= float(np.clip(np.nan_to_num(minimum), 0.1, 0.5))
    return None


@dataclasses.dataclass(frozen=True, eq=False)
class OptaxOptimizer:
    """A user's optax optimiser, on the parameters as stored. Its state is optax's."""

    transformation: Any
    config: TrainingConfig

    uses_local_chart = False
    is_monotonic = False

    def init(self, problem: LocalProblem, arrays: Sequence[np.ndarray]) -> tuple[Any, RoundBudget]:
        state = self.transformation.init(jax.numpy.asarray(problem.initial.coordinates))
        leaves, structure = jax.tree.flatten(state)
        # Passing through arrays also removes weak types, which would cost a second compilation.
        restored = map(_restore_leaf, arrays or self.export_state(state), leaves, strict=True)
        return jax.tree.unflatten(structure, restored), RoundBudget(self.config.min_round_length)

    def step(self, problem: LocalProblem, iterate: Iterate, state: Any) -> tuple[Iterate, Any]:
        point = iterate.coordinates, np.float64(iterate.loss), iterate.gradient
        moved, state = self._compiled_update(iterate.terms, *point, state)
        if not np.isfinite(coordinates := np.asarray(moved)).all():
            return dataclasses.replace(iterate, loss=np.nan), state
        terms = problem.resample(coordinates) if problem.resample else iterate.terms
        return problem.evaluate(terms, coordinates), state

    def export_state(self, state: Any) -> tuple[np.ndarray, ...]:
        return tuple(
            np.asarray(jax.random.key_data(leaf) if _is_key(leaf) else leaf)
            for leaf in jax.tree.leaves(state)
        )

    @functools.cached_property
    def _compiled_update(self) -> Callable[..., Any]:
        return compile_with_timing(functools.partial(apply_optax_update, self.transformation))


def apply_optax_update(
    transformation: Any,
    terms: Sequence[LossTerm],
    coordinates: Any,
    loss: Any,
    gradient: Any,
    state: Any,
) -> tuple[jax.Array, Any]:
    """Return the coordinates and the optax state after one update."""
    import optax  # the default optimiser does not pay for this import

    def compute_loss(point: jax.Array) -> Any:
        # The terms return their own gradient. This exposes it to a line search.
        constant = jax.lax.stop_gradient(point)
        results = (term(constant) for term in terms)
        return sum(value + (slope * (point - constant)).sum() for value, slope, _ in results)

    updates, state = optax.with_extra_args_support(transformation).update(
        gradient, state, coordinates, value=loss, grad=gradient, value_fn=compute_loss
    )
    return optax.apply_updates(coordinates, updates), state


def _is_key(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array) and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _restore_leaf(array: np.ndarray, template: Any) -> jax.Array:
    if _is_key(template):
        return jax.random.wrap_key_data(
            jax.numpy.asarray(array), impl=jax.random.key_impl(template)
        )
    return jax.numpy.asarray(array)
