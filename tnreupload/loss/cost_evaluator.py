"""The costs between noise draws and data, through a compressed target and interpolation."""

import dataclasses

import jax
import numpy as np
from jaxtyping import Float

from ..circuits.base import BaseGates
from ..circuits.model import Model
from ..contraction import batching
from ..contraction.engine import ContractionCost
from ..contraction.interpolation import ChebyshevGrid, refine_interpolation
from ..states import compression
from ..states.ensemble import Ensemble
from ..states.overlaps import compute_log_overlap_matrix
from ..states.representations import DEFAULT_TOLERANCE, CircuitBatch, StateBatch
from .execution import COMPLEX_WORK_FACTOR, STEP_OVERHEAD_WORK
from .terms import Bras, PlanTerm, compute_log_costs, evaluate_plan_terms

MAX_COMPRESSED_LOG_COST = 3.0
"""Past this log cost, overlaps are too small for a shared basis, whose error is absolute."""
_MAX_LOG_COST = 1e6
"""Replaces the infinite log cost of orthogonal states."""
_CHECKED_DRAW_COUNT = 7
_MIN_THREAD_WORK = 1e7
_WORK_PER_PLAN_ENTRY = 100


@dataclasses.dataclass(frozen=True, eq=False)
class CostEvaluator:
    """The costs of one category, for models of one shape.

    Attributes:
        target: The compressed data.
        bras: The same, conjugated.
        contraction_cost: The cost of one contraction with the target.
        is_complex: Whether the gates or the target are complex.
        is_linear: Whether the cost is 1 - |overlap| and not -log|overlap|.
        category: The index of the category.
        inputs: The circuit's inputs at the draws.
        node_count: The number of interpolation nodes along each noise dimension.
    """

    target: StateBatch
    bras: Bras
    contraction_cost: ContractionCost
    is_complex: bool
    is_linear: bool
    category: int
    inputs: Float[np.ndarray, "draw dim"]
    node_count: int

    @classmethod
    def from_data(
        cls, data: Ensemble, draws: CircuitBatch, weight: float, is_real: bool, is_linear: bool
    ) -> CostEvaluator:
        """Compress `data` for the model of `draws`, discarding at most `weight`."""
        grid, degree = draws.model.grid_template, draws.model.circuit.series_degree
        target = compression.build_training_target(data, grid, weight, is_real)
        weights = None if target.basis_weights is None else target.basis_weights.conj()
        reference = _find_reference_state(weights) if np.iscomplexobj(grid.gates) else None
        bras = Bras(target.to_bras(), weights, reference)
        is_complex = any(map(np.iscomplexobj, [grid.gates, *jax.tree.leaves(bras)]))
        cost, node_count = target.estimate_overlap_cost(grid), (4 if degree is None else degree) + 3
        return cls(
            target,
            jax.device_put(bras),
            cost,
            is_complex,
            is_linear,
            draws.category,
            draws.inputs,
            node_count,
        )

    @property
    def is_separate(self) -> bool:
        """Whether each data state is an MPS of its own, so that each pair costs a contraction."""
        return self.bras.tensors.ndim > 2 and self.bras.weights is None

    @property
    def grid(self) -> ChebyshevGrid | None:
        """The interpolation nodes, or `None` where contracting every draw is as cheap."""
        grid = ChebyshevGrid.from_points(self.inputs, self.node_count)
        is_negligible = self.contraction_cost.work * len(self.inputs) < STEP_OVERHEAD_WORK
        return (
            None if self.is_separate or is_negligible or 2 * grid.size > len(self.inputs) else grid
        )

    @property
    def step_work(self) -> float:
        circuit_count = len(self.inputs) if self.grid is None else self.grid.size
        entry_count = 0 if self.is_separate else len(self.inputs) * len(self.target)
        work = self.contraction_cost.work * (COMPLEX_WORK_FACTOR if self.is_complex else 1)
        return circuit_count * work + _WORK_PER_PLAN_ENTRY * entry_count

    def compute_log_costs(self, model: Model, is_local: bool) -> Float[np.ndarray, "draw state"]:
        """Return -log|overlap|. Using the optimiser's chart saves a second compilation."""
        if self.is_separate:
            draws = CircuitBatch(model, self.category, self.inputs)
            log_overlaps = compute_log_overlap_matrix(draws, self.target, DEFAULT_TOLERANCE)
            return np.minimum(-log_overlaps, _MAX_LOG_COST)
        coordinates, base = model.circuit.to_coordinates(model.params, is_local)
        terms = self.build_terms(model, base, np.zeros((len(self.inputs), len(self.target))))
        results = evaluate_plan_terms(terms, coordinates)
        return np.concatenate([log_costs for *_, log_costs in results])[: len(self.inputs)]

    def refine_grid(self, model: Model, tolerance: float) -> CostEvaluator:
        """Add nodes until interpolation changes a draw's lowest cost by at most `tolerance`."""
        if self.grid is None:
            return self
        bras = jax.tree.map(np.asarray, self.bras)

        def contract_inputs(inputs: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
            grid = model.build_gate_grid(model.compute_features(inputs, self.category))
            return np.asarray(compute_log_costs(grid, weights, bras))

        golden_sequence = np.arange(1, _CHECKED_DRAW_COUNT + 1) * 0.618 % 1
        checked = self.inputs[(golden_sequence * len(self.inputs)).astype(int)]
        exact = contract_inputs(checked, None)
        nearest = np.arange(len(checked)), exact.argmin(1)

        def try_grid(grid: ChebyshevGrid) -> int | None:
            errors = contract_inputs(grid.nodes, grid.compute_weights(checked)) - exact
            return grid.node_count if np.abs(errors[nearest]).mean() <= tolerance + 1e-13 else None

        node_count = refine_interpolation([self.inputs], try_grid, self.node_count, 1.25, True)
        return dataclasses.replace(self, node_count=node_count or len(self.inputs))

    def build_terms(
        self, model: Model, base: BaseGates, plan: Float[np.ndarray, "draw state"]
    ) -> list[PlanTerm]:
        """Return traceable terms whose sum is the loss under `plan`."""
        grid, is_paired = self.grid, self.is_separate and batching.is_sparse_plan(plan)
        features = model.compute_features(
            self.inputs if grid is None else grid.nodes, self.category
        )
        if grid is None:
            split = batching.shard_by_rectangles if self.is_separate else batching.shard_by_rows
            capacity = batching.compute_tile_capacity(
                self.contraction_cost, self.is_complex, jax.default_backend() != "cpu"
            )
            shards = (batching.shard_by_pairs if is_paired else split)(features, plan, capacity)
        else:
            shards = [batching.Shard(features[None], plan[None], None)]
        needs_thread = self.step_work > _MIN_THREAD_WORK * len(shards)
        weights = None if grid is None else grid.compute_weights(self.inputs)
        base, weights = jax.device_put((base, weights))
        arrays = base, self.bras, weights
        flags = self.is_linear, is_paired, needs_thread
        return [PlanTerm(model.circuit, *flags, *arrays, jax.device_put(s)) for s in shards]


def _find_reference_state(weights: np.ndarray | None) -> np.ndarray | None:
    """Return the leading principal component, if its overlap with every state defines a phase."""
    if weights is None:
        return None
    leading = np.linalg.svd(weights, full_matrices=False)[2][0]
    return leading if np.abs(weights @ leading.conj()).min() > 0.3 else None


def estimate_mean_log_cost(draws: CircuitBatch, data: Ensemble) -> float:
    """Return the mean log cost between three draws and three data states, contracted exactly."""
    draw_indices, state_indices = (
        np.unique(np.linspace(0, len(states) - 1, 3).astype(int)) for states in (draws, data)
    )
    selected = draws.select_states(draw_indices)
    log_overlaps = data[state_indices].gather_rows(
        lambda states: compute_log_overlap_matrix(states, selected, DEFAULT_TOLERANCE)
    )
    return float(np.clip(-log_overlaps, 0, _MAX_LOG_COST).mean())
