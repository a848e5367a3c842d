"""The transport loss under a fixed plan and its gradient, as one traceable function."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Float, Inexact

from ..circuits.base import BaseGates, Circuit, Coordinates
from ..contraction import column_engine, statevector_engine
from ..contraction.backend import (
    BackendArray,
    compute_log_magnitude,
    conjugate_transpose,
    get_namespace,
)
from ..contraction.batching import Shard
from ..contraction.gate_grid import GateGrid
from .execution import LossTerm, compile_with_timing, evaluate_terms

type InterpolationMatrix = Float[BackendArray, "draw node"] | None
type LogCosts = Float[BackendArray, "draw state"]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Bras:
    """The conjugated data.

    Attributes:
        tensors: Statevectors (state, amplitude), or MPS sites (site, batch, bond, 2, bond).
        weights: Each state in the basis on the last bond, if the MPS is shared.
        reference: A state in that basis that overlaps well with all the data, if there is one.
    """

    tensors: Inexact[BackendArray, "..."]
    weights: Inexact[BackendArray, "state basis"] | None = None
    reference: Inexact[BackendArray, " basis"] | None = None


def compute_log_costs(
    grid: GateGrid, interpolation: InterpolationMatrix, bras: Bras, is_paired: bool = False
) -> LogCosts:
    """Return -log|<state|draw>|, on NumPy or JAX.

    With `interpolation`, `grid` holds the circuits at the nodes. Interpolated states are
    normalised again, which leaves only a second-order error.
    """
    if bras.tensors.ndim == 2:
        vectors = statevector_engine.build_states(grid)
        if interpolation is None:
            return -compute_log_magnitude(vectors @ bras.tensors.T, 0)
        gram = (vectors @ conjugate_transpose(vectors)).real
        squared_norms = ((interpolation @ gram) * interpolation).sum(1)
        log_scales = -get_namespace(squared_norms).log(squared_norms)[:, None] / 2
        return -compute_log_magnitude(interpolation @ (vectors @ bras.tensors.T), log_scales)
    values, log_scales = column_engine.compute_overlaps(
        grid, bras.tensors, is_paired, reverse_mode_only=True
    )
    if bras.weights is None:
        return -compute_log_magnitude(values[..., 0], log_scales)
    values = values[:, 0, : bras.weights.shape[1]]
    if interpolation is not None:
        directions, log_norms = _normalize_rows(values)
        if bras.reference is not None:
            # With complex gates the global phase varies with the noise, which would need nodes.
            directions *= _normalize_rows((directions @ bras.reference)[:, None])[0].conj()
        values = _normalize_rows(interpolation @ directions)[0]
        log_scales = interpolation @ (log_scales + log_norms)
    return -compute_log_magnitude(values @ bras.weights.T, log_scales)


def _normalize_rows(rows: BackendArray) -> tuple[BackendArray, BackendArray]:
    """Return unit rows, and the logs of their norms."""
    xp = get_namespace(rows)
    squared_norms = (rows.real**2 + rows.imag**2).sum(1, keepdims=True) + 1e-300
    return rows / xp.sqrt(squared_norms), xp.log(squared_norms) / 2


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class PlanTerm:
    """sum(plan * cost) over one shard of the plan. Its auxiliary result is the log costs."""

    circuit: Circuit = dataclasses.field(metadata={"static": True})
    is_linear: bool = dataclasses.field(metadata={"static": True})
    is_paired: bool = dataclasses.field(metadata={"static": True})
    needs_thread: bool = dataclasses.field(metadata={"static": True})
    base: BaseGates
    bras: Bras
    interpolation: InterpolationMatrix
    shard: Shard

    def __call__(self, coordinates: Coordinates) -> tuple[jax.Array, jax.Array, LogCosts]:
        differentiate = jax.value_and_grad(self._compute_tile_loss, has_aux=True)
        if len(self.shard.plan) == 1:
            tile = jax.tree.map(lambda array: array[0], self.shard)
            (value, log_costs), gradient = differentiate(coordinates, tile)
            return value, gradient, log_costs

        # A gradient for each tile in turn bounds the memory, and needs no second forward pass.
        def add_gradient(gradient: jax.Array, tile: Shard) -> tuple[jax.Array, Any]:
            result, tile_gradient = differentiate(coordinates, tile)
            return gradient + tile_gradient, result

        zero = jax.numpy.zeros_like(coordinates)
        gradient, (values, log_costs) = jax.lax.scan(add_gradient, zero, self.shard)
        return values.sum(), gradient, log_costs.reshape(-1, log_costs.shape[-1])

    def _compute_tile_loss(self, coordinates: Coordinates, tile: Shard) -> tuple[Any, LogCosts]:
        bras = self.bras if tile.partners is None else Bras(self.bras.tensors[:, tile.partners])
        grid = self.circuit.build_gate_grid(coordinates, tile.features, self.base)
        log_costs = compute_log_costs(grid, self.interpolation, bras, self.is_paired)
        costs = -jax.numpy.expm1(-log_costs) if self.is_linear else log_costs
        return (tile.plan * costs).sum(), log_costs


_call_plan_term = compile_with_timing(PlanTerm.__call__)


def evaluate_plan_terms(terms: Sequence[LossTerm], point: np.ndarray) -> list[tuple[Any, Any, Any]]:
    # These terms hold no user code to debug, and are far too slow without compilation.
    with jax.disable_jit(False):
        return evaluate_terms(_call_plan_term, terms, point)
