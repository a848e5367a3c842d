"""Objectives that users write as differentiable functions of the generated states."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
from jaxtyping import Float

from .. import _checks
from ..circuits.base import BaseGates, Circuit, Coordinates, Features
from ..circuits.noise_encoding import Points
from ..contraction.interpolation import ChebyshevGrid, refine_interpolation
from ..generator import Generator
from ..loss.execution import COMPLEX_WORK_FACTOR, LossTerm, compile_with_timing, sum_terms
from ..states.interpolated import InterpolatedStates
from ..states.traced import TracedStates
from .config import TrainingConfig
from .objective import Iterate, LocalProblem, ObjectiveState, ProblemRequest

type ObjectiveFunction = Callable[[TracedStates, jax.Array], jax.Array]

_MIN_INTERPOLATED_WORK = 1e7
"""For cheaper steps, compiling the check of an interpolation takes longer than it saves."""
_ERROR_RANGE = 1e-6, 1e-3
"""The relative errors to which an interpolation is matched. A stalled stage shows a smaller one,
and the first rounds are about to leave a larger one."""


def entropy_objective(
    target: float | Callable[[jax.Array], jax.Array], *, cut: int = 1
) -> ObjectiveFunction:
    """Return the objective mean((S - target)**2), for S the entropy of the first `cut` qubits.

    Args:
        target: An entropy in bits, or a function from the noise values to one entropy each.
        cut: The number of qubits on the left.
    """
    if not callable(target) and not 0 <= _checks.validate_number("target", target) <= cut:
        raise ValueError(f"`target` must be 0 to {cut} bits for cut={cut}, got {target}.")

    def compute_squared_error(states: TracedStates, noise: jax.Array) -> jax.Array:
        expected = target(noise) if callable(target) else target
        return jnp.mean((states.entropy(cut) - expected) ** 2)

    return compute_squared_error


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class _FunctionTerm:
    """The objective on one set of draws. `interpolation` is the nodes' features and weights."""

    function: ObjectiveFunction = dataclasses.field(metadata={"static": True})
    circuit: Circuit = dataclasses.field(metadata={"static": True})
    base: BaseGates
    features: Features
    noise: Any
    interpolation: tuple[Features, Any] | None

    needs_thread = False

    def __call__(self, coordinates: Coordinates) -> tuple[jax.Array, jax.Array, None]:
        return *jax.value_and_grad(self.compute_loss)(coordinates), None

    def compute_loss(self, coordinates: Coordinates) -> jax.Array:
        states = TracedStates(self.circuit.build_gate_grid(coordinates, self.features, self.base))
        if self.interpolation is not None:
            features, weights = self.interpolation
            nodes = TracedStates(self.circuit.build_gate_grid(coordinates, features, self.base))
            states = InterpolatedStates(states.gate_grid, nodes, weights)
        value = jnp.asarray(self.function(states, jnp.asarray(self.noise)))
        if jnp.iscomplexobj(value) or value.shape not in ((), (len(states),)):
            raise ValueError(
                f"`objective` returned {value.dtype} of shape {value.shape}. Return one real "
                "number, or one for each state."
            )
        return value.mean()


@dataclasses.dataclass(frozen=True, eq=False)
class CustomObjective:
    """A user's function of the states and their noise.

    Its minimum is unknown. The last round's decrease of the loss, relative to its whole decrease,
    stands for the remaining error on one site.
    """

    function: ObjectiveFunction
    draws: tuple[Points, ...]
    config: TrainingConfig

    baseline = None

    def build_problem(
        self, state: ObjectiveState, generator: Generator, request: ProblemRequest
    ) -> tuple[ObjectiveState, LocalProblem]:
        coordinates, base = generator.circuit.to_coordinates(generator.params, request.is_local)
        counts = [len(points) for points in self.draws]
        node_count = self._select_node_count(state, generator, coordinates, base)

        def build_terms(point: np.ndarray) -> list[LossTerm]:
            draws = generator.noise_map.draw_points(counts, request.rng) if request.rng else None
            return [self._build_term(generator, base, draws or self.draws, node_count)]

        initial = self._evaluate_loss(build_terms(coordinates), coordinates)
        first_loss, error = state.get("first_loss", initial.loss), state.get("error", 1.0)
        if state and initial.loss < min(first_loss, state["last_loss"]):
            error = min(error, (state["last_loss"] - initial.loss) / (first_loss - initial.loss))
        circuit_count = sum(counts)
        if node_count is not None:
            circuit_count = len(counts) * node_count**generator.noise_map.dims
        problem = LocalProblem(
            generator,
            base,
            initial,
            self._evaluate_loss,
            None if request.rng is None else build_terms,
            np.concatenate(self.draws),
            step_work=COMPLEX_WORK_FACTOR * generator.contraction_cost.work * circuit_count,
            damping=float(np.clip(self.config.damping_factor * np.sqrt(error), 1e-3, 1)),
            # All draws first move together into one basin.
            series_step_scale=min(1.0, self.config.custom_series_error / error),
        )
        losses = {"first_loss": first_loss, "last_loss": initial.loss}
        return losses | {"error": error, "node_count": node_count}, problem

    def _select_node_count(
        self, state: ObjectiveState, generator: Generator, coordinates: np.ndarray, base: BaseGates
    ) -> int | None:
        """Return the nodes along each noise axis that reproduce the loss, or `None` for none."""
        work = generator.contraction_cost.work * sum(map(len, self.draws))
        if work < _MIN_INTERPOLATED_WORK:
            return None

        @functools.cache
        def compute_exact_loss() -> float:
            term = self._build_term(generator, base, self.draws, None)
            return float(self._compute_term_loss(term, coordinates))

        def try_grids(grid: ChebyshevGrid, *_: ChebyshevGrid) -> int | None:
            term = self._build_term(generator, base, self.draws, grid.node_count)
            loss, expected = self._evaluate_loss([term], coordinates).loss, compute_exact_loss()
            scale = abs(state["first_loss"] - expected) if state else abs(expected)
            fraction = self.config.interpolation_error * np.clip(
                state.get("error", 1), *_ERROR_RANGE
            )
            return grid.node_count if abs(loss - expected) <= fraction * scale else None

        # Near its minimum the loss is quadratic in the angles, so it has twice their degree.
        degree = 2 * (generator.circuit.series_degree or 4)
        first_count = max(state.get("node_count") or 0, degree + 2)
        return refine_interpolation(self.draws, try_grids, first_count, is_reused=True)

    def _build_term(
        self,
        generator: Generator,
        base: BaseGates,
        draws: Sequence[Points],
        node_count: int | None,
    ) -> _FunctionTerm:
        points = np.concatenate(draws)
        noise = points[:, 0] if points.shape[1] == 1 else points
        features = generator.compute_features_at(points)
        nodes = None if node_count is None else _build_interpolation(generator, draws, node_count)
        return _FunctionTerm(
            self._hashable_function, generator.circuit, base, features, noise, nodes
        )

    @functools.cached_property
    def _hashable_function(self) -> ObjectiveFunction:
        return functools.partial(self.function)

    @functools.cached_property
    def _call_term(self) -> Callable[..., Any]:
        # One cache for each fit: compiled code holds the values that the function closes over.
        return compile_with_timing(_FunctionTerm.__call__)

    @functools.cached_property
    def _compute_term_loss(self) -> Callable[..., Any]:
        return compile_with_timing(_FunctionTerm.compute_loss)

    def _evaluate_loss(self, terms: Sequence[LossTerm], coordinates: np.ndarray) -> Iterate:
        results = [self._call_term(term, coordinates) for term in terms]
        return Iterate(coordinates, *sum_terms(results), terms)


def _build_interpolation(
    generator: Generator, draws: Sequence[Points], node_count: int
) -> tuple[Features, Float[np.ndarray, "draw node"]]:
    """Return the features at each category's nodes, and the weights from them to the draws."""
    features, weights = [], []
    for category, points in enumerate(draws):
        inputs = generator.compute_inputs(points, category)
        grid = ChebyshevGrid.from_points(inputs, node_count)
        features.append(generator.compute_features(grid.nodes, category))
        weights.append(grid.compute_weights(inputs))
    return np.concatenate(features), scipy.linalg.block_diag(*weights)
