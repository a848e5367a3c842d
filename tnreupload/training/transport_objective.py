"""The distance to data under a transport plan."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from ..circuits.base import BaseGates
from ..circuits.noise_encoding import NoiseMap, Points
from ..generator import Generator
from ..loss.cost_evaluator import MAX_COMPRESSED_LOG_COST, CostEvaluator, estimate_mean_log_cost
from ..loss.execution import LossTerm, sum_terms
from ..loss.terms import evaluate_plan_terms
from ..states.ensemble import Ensemble
from ..states.representations import CircuitBatch
from ..transport import compute_cost_matrix, compute_transport_distance, transport_plan
from .config import TrainingConfig, TransportOptions
from .data_analysis import TrainingSet
from .objective import Iterate, LocalProblem, ObjectiveState, ProblemRequest

type Plan = Float[np.ndarray, "draw state"]

_MAX_CONNECTED_GAP = 2.0
"""In radians. Across a wider gap in the data, overlaps are too small for a shared basis."""
_DISCARDED_WEIGHT_RANGE = 1e-13, 1e-6


@dataclasses.dataclass(frozen=True)
class _Approximation:
    """The objective's state.

    Attributes:
        mean_log_cost: The log cost under the last plan, to which the tolerances are relative.
        discarded_weight: The weight that compression removes from the data.
        node_counts: The interpolation nodes of each category.
        params_shape: The shape of the model that those were chosen for.
        plan_count: The number of plans that have been solved.
    """

    mean_log_cost: float
    discarded_weight: float = 0.0
    node_counts: Sequence[int] = ()
    params_shape: Sequence[int] = ()
    plan_count: int = 0


@dataclasses.dataclass(frozen=True, eq=False)
class TransportObjective:
    """The mean over categories of sum(plan * cost).

    Attributes:
        sets: The data of each category.
        noise_map: The noise.
        draws: The noise values of each category; for a conditioned fit, the states' labels.
        is_paired: Whether draw i belongs to state i, so that no plan is solved.
        options: The cost and the kind of plan.
        config: The tuned constants.
    """

    sets: tuple[TrainingSet, ...]
    noise_map: NoiseMap
    draws: tuple[Points, ...]
    is_paired: bool
    options: TransportOptions
    config: TrainingConfig
    _evaluator_cache: dict = dataclasses.field(default_factory=dict, init=False, repr=False)

    @property
    def baseline(self) -> float:
        return float(np.mean([data.baseline for data in self.sets]))

    def build_problem(
        self, state: ObjectiveState, generator: Generator, request: ProblemRequest
    ) -> tuple[ObjectiveState, LocalProblem]:
        """Solve the plans, with approximations whose error is a small fraction of the loss."""
        if request.continuation_fraction == 0:
            request = ProblemRequest(request.is_local, continuation_fraction=1)
            return self._central_objective.build_problem(state, generator, request)
        draws = self._select_draws(request)
        batches = self._build_batches(generator, draws)
        if state:
            approximation = _Approximation(**state)
        else:
            data = [training_set.states for training_set in self.sets]
            approximation = _Approximation(
                max(map(estimate_mean_log_cost, batches, data, strict=True))
            )
        while True:
            approximation, evaluators = self._refine_evaluators(approximation, batches)
            assumed_cost, plan_index = approximation.mean_log_cost, approximation.plan_count
            plans, log_costs = self._solve_plans(evaluators, generator, request, plan_index)
            mean_log_cost = float(np.mean(list(map(np.vdot, plans, log_costs, strict=True))))
            approximation = dataclasses.replace(approximation, mean_log_cost=mean_log_cost)
            if not assumed_cost > 3 * max(mean_log_cost, self.config.loss_floor):
                break
        coordinates, base = generator.circuit.to_coordinates(generator.params, request.is_local)

        def resample(point: np.ndarray) -> list[LossTerm]:
            moved = generator.with_params(generator.circuit.to_params(point, base))
            new_batches = self._build_batches(moved, self._select_draws(request))
            fresh = list(map(_replace_inputs, evaluators, new_batches, strict=True))
            new_plans = self._solve_plans(fresh, moved, request, plan_index)[0]
            return _build_terms(fresh, generator, base, new_plans)

        nearest_cost = float(np.mean([costs.min(1).mean() for costs in log_costs]))
        spacing = float(np.mean([data.spacing for data in self.sets]))
        amplitude = np.sqrt(max(mean_log_cost, 0) / generator.qubits)
        problem = LocalProblem(
            generator,
            base,
            _evaluate_loss(_build_terms(evaluators, generator, base, plans), coordinates),
            _evaluate_loss,
            None if request.rng is None else resample,
            np.concatenate(draws),
            step_work=sum(evaluator.step_work for evaluator in evaluators),
            damping=float(np.clip(self.config.damping_factor * amplitude, 1e-6, 1)),
            is_far_from_data=nearest_cost
            > max(mean_log_cost / 2, 3 * spacing, self.baseline / self.config.good_fit_gain),
        )
        plan_count = plan_index + (request.continuation_fraction is None)
        return vars(approximation) | {"plan_count": plan_count}, problem

    def compute_warmup_plans(self, fraction: float) -> list[Plan]:
        """Match each draw to the state that belongs to `fraction` times that draw.

        These plans follow the data's own order, where transport could fold the map from noise to
        state. Raising `fraction` extends the generator along the data, and around a closed curve.
        """
        if fraction == 1:
            return self._ordered_plans
        return [
            plan[np.linalg.norm(fraction * standard[:, None] - standard, axis=2).argmin(1)]
            for plan, standard in zip(self._ordered_plans, self._standard_draws, strict=True)
        ]

    def compute_distance(self, generator: Generator) -> float:
        """Return the exact transport distance to the data, without training's approximations."""
        matrices = (
            compute_cost_matrix(generator.states(points, extrapolate=True), data.states)
            for points, data in zip(self.draws, self.sets, strict=True)
        )
        return float(np.mean([compute_transport_distance(matrix) for matrix in matrices]))

    @functools.cached_property
    def central_states(self) -> list[Ensemble]:
        """The state of each category that belongs to the centre of its noise."""
        pairs = zip(self.sets, self.compute_warmup_plans(0), strict=True)
        return [data.states[[plan[0].argmax()]] for data, plan in pairs]

    @functools.cached_property
    def _central_objective(self) -> TransportObjective:
        sets = tuple(
            TrainingSet(state, np.zeros((1, 1)), data.baseline, data.is_real)
            for state, data in zip(self.central_states, self.sets, strict=True)
        )
        draws = self.noise_map.compute_quantiles([1] * len(sets))
        return dataclasses.replace(self, sets=sets, draws=draws, is_paired=True)

    @functools.cached_property
    def _standard_draws(self) -> list[Points]:
        pairs = zip(self.noise_map.distributions, self.draws, strict=True)
        return [distribution.to_standard(points) for distribution, points in pairs]

    @functools.cached_property
    def _ordered_plans(self) -> list[Plan]:
        if self.is_paired:
            return [np.eye(len(points)) / len(points) for points in self.draws]
        return list(
            map(TrainingSet.compute_ordered_plan, self.sets, self._standard_draws, strict=True)
        )

    def _select_draws(self, request: ProblemRequest) -> tuple[Points, ...]:
        counts = [len(points) for points in self.draws]
        # Quantiles lie densely on a line. In more dimensions a series can overfit them.
        if request.is_validation and self.noise_map.dims > 1 and not self.is_paired:
            doubled = self.noise_map.compute_quantiles([2 * count for count in counts])
            return tuple(points[len(points) // 2 :] for points in doubled)
        return (
            self.draws if request.rng is None else self.noise_map.draw_points(counts, request.rng)
        )

    def _build_batches(self, generator: Generator, draws: Sequence[Points]) -> list[CircuitBatch]:
        return [
            CircuitBatch(generator, category, generator.compute_inputs(points, category))
            for category, points in enumerate(draws)
        ]

    def _refine_evaluators(
        self, approximation: _Approximation, batches: list[CircuitBatch]
    ) -> tuple[_Approximation, list[CostEvaluator]]:
        """Return evaluators that are accurate enough. Each change of shape costs a compilation."""
        config, model, cost = self.config, batches[0].model, approximation.mean_log_cost
        is_new_shape = list(approximation.params_shape) != list(model.params.shape)
        weight = float(np.clip(config.compression_error * cost, *_DISCARDED_WEIGHT_RANGE))
        has_gap = any(data.manifold.max_gap > _MAX_CONNECTED_GAP for data in self.sets)
        if cost > MAX_COMPRESSED_LOG_COST or has_gap:
            weight = 0.0
        if not is_new_shape and 0 < approximation.discarded_weight <= 100 * weight:
            weight = approximation.discarded_weight
        evaluators = []
        for category, evaluator in enumerate(self._compress_data(batches, weight)):
            evaluator = _replace_inputs(evaluator, batches[category])
            if not is_new_shape:
                evaluator = dataclasses.replace(
                    evaluator, node_count=approximation.node_counts[category]
                )
            evaluators.append(
                evaluator.refine_grid(model, config.interpolation_error * min(cost, 1))
            )
        node_counts = [evaluator.node_count for evaluator in evaluators]
        shape, plan_count = list(model.params.shape), approximation.plan_count
        return _Approximation(cost, weight, node_counts, shape, plan_count), evaluators

    def _compress_data(self, batches: list[CircuitBatch], weight: float) -> list[CostEvaluator]:
        """Return each category's evaluator. The last result is memoised."""
        key, is_linear = (batches[0].model.params.shape, weight), self.options.cost == "linear"
        if key not in self._evaluator_cache:
            self._evaluator_cache.clear()
            self._evaluator_cache[key] = [
                CostEvaluator.from_data(data.states, batch, weight, data.is_real, is_linear)
                for data, batch in zip(self.sets, batches, strict=True)
            ]
        return self._evaluator_cache[key]

    def _solve_plans(
        self,
        evaluators: list[CostEvaluator],
        generator: Generator,
        request: ProblemRequest,
        plan_index: int,
    ) -> tuple[list[Plan], list[np.ndarray]]:
        """Return each category's plan and log costs."""
        log_costs = [e.compute_log_costs(generator, request.is_local) for e in evaluators]
        fraction = request.continuation_fraction
        if fraction is not None or self.is_paired:
            return self.compute_warmup_plans(1 if fraction is None else fraction), log_costs
        plans = []
        for evaluator, matrix in zip(evaluators, log_costs, strict=True):
            costs = -np.expm1(-matrix) if evaluator.is_linear else matrix
            regularization = self.options.regularization
            if regularization is None and not request.is_validation:
                regularization = self._select_regularization(evaluator, costs, plan_index)
            plans.append(transport_plan(costs, regularization=regularization))
        return plans, log_costs

    def _select_regularization(
        self, evaluator: CostEvaluator, costs: np.ndarray, plan_index: int
    ) -> float | None:
        factors = self.config.sinkhorn_regularizations
        # Against separate states, a dense plan would cost a gradient for every pair.
        if self.options.transport == "exact" or plan_index >= len(factors) or evaluator.is_separate:
            return None
        # An entropy weight far above the loss would degrade a generator that is already good.
        scale = min(float(np.median(costs - costs.min(0))), 100 * float(costs.min(0).mean()))
        return max(factors[plan_index] * scale, 0) or None


def _replace_inputs(evaluator: CostEvaluator, batch: CircuitBatch) -> CostEvaluator:
    return dataclasses.replace(evaluator, inputs=batch.inputs)


def _build_terms(
    evaluators: list[CostEvaluator], generator: Generator, base: BaseGates, plans: list[Plan]
) -> list[LossTerm]:
    return [
        term
        for evaluator, plan in zip(evaluators, plans, strict=True)
        for term in evaluator.build_terms(generator, base, plan / len(plans))
    ]


def _evaluate_loss(terms: Sequence[LossTerm], coordinates: np.ndarray) -> Iterate:
    return Iterate(coordinates, *sum_terms(evaluate_plan_terms(terms, coordinates)), terms)
