"""The sweep of an environment along the columns, and its gradient by one reverse sweep."""

import functools
from collections.abc import Callable
from typing import Any

from jaxtyping import Float, Inexact, Int

from . import mps
from .backend import BackendArray, ScaledArray, extract_scale, get_namespace, scan

type Environment = Float[BackendArray, "..."]
type Bras = mps.Sites | Inexact[BackendArray, "site bra bond 2 bond"]
type Blocks = list[Float[BackendArray, "..."]]
type Step = Callable[[Environment, Bras, Int[BackendArray, ""], Blocks, bool], Environment]
"""`step(environment, bras, column, blocks, transposed)`, which is linear in `environment`."""


def sweep_columns(
    step: Step, batch_ndim: int, initial: Environment, bras: Bras, blocks: Blocks
) -> ScaledArray:
    """Apply `step` for each column, rescaling each batch entry. Axis 0 of a block is the column."""

    def advance_environment(state: ScaledArray, column: BackendArray, *blocks: Any) -> ScaledArray:
        result = extract_scale(step(state.values, bras, column, list(blocks), False), batch_ndim)
        return ScaledArray(result.values, state.log_scales + result.log_scales)

    xp = get_namespace(bras[0], *blocks)
    state = ScaledArray(initial, xp.zeros(initial.shape[:batch_ndim], initial.dtype))
    return scan(advance_environment, state, xp.arange(len(blocks[0])), *blocks)


def sweep_columns_with_custom_gradient(
    step: Step, batch_ndim: int, initial: Environment, bras: Bras, blocks: Blocks
) -> ScaledArray:
    """Like `sweep_columns` under JAX, but differentiable only in `blocks` and in reverse mode.

    The backward pass applies the transposed step, so it stores one environment for each column
    and none of the larger intermediates within a step.
    """
    import jax

    run_forward = functools.partial(_run_forward_sweep, step, batch_ndim)
    sweep = jax.custom_vjp(lambda *arguments: run_forward(*arguments)[0])
    sweep.defvjp(run_forward, functools.partial(_run_reverse_sweep, step))
    return sweep(initial, bras, blocks)


def _run_forward_sweep(
    step: Step, batch_ndim: int, initial: Environment, bras: Bras, blocks: Blocks
) -> tuple[ScaledArray, Any]:
    import jax

    def advance_environment(left: Environment, items: Any) -> tuple[Environment, Any]:
        column, column_blocks = items
        result = extract_scale(step(left, bras, column, column_blocks, False), batch_ndim)
        return result.values, (left, result.log_scales)

    items = jax.numpy.arange(len(blocks[0])), blocks
    last, (lefts, log_scales) = jax.lax.scan(advance_environment, initial, items)
    return ScaledArray(last, log_scales.sum(0)), (bras, (*items, lefts, log_scales))


def _run_reverse_sweep(
    step: Step, residuals: Any, cotangent: ScaledArray
) -> tuple[None, None, Blocks]:
    import jax

    bras, items = residuals

    def propagate_cotangent(right: Environment, items: Any) -> tuple[Environment, Blocks]:
        column, column_blocks, left, log_scales = items
        scaled = ScaledArray(right, -log_scales).to_array()
        right, vjp = jax.vjp(lambda blocks: step(scaled, bras, column, blocks, True), column_blocks)
        return right, vjp(left)[0]

    # The scales are constants, so `cotangent.log_scales` contributes nothing.
    return None, None, jax.lax.scan(propagate_cotangent, cotangent.values, items, reverse=True)[1]
