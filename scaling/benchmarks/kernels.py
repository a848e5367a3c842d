"""The command `python -m scaling.benchmarks.kernels`.

It times the gradient of the overlap kernel twice: by the hand-written reverse sweep, and by JAX's
differentiation of the forward sweep. cotengra executes the contractions in both.
"""

import functools
from typing import NamedTuple

import click
import jax
import jax.numpy as jnp
import numpy as np
from scipy.stats import ortho_group, unitary_group

from tnreupload.contraction import column_engine
from tnreupload.contraction.gate_grid import GateGrid

from ..command import Command
from .timing import time_call

_REPEAT_COUNT = 15


class Case(NamedTuple):
    """The shape of one contraction. The time does not depend on the values."""

    rows: tuple[int, ...]
    bond_dimension: int
    is_complex: bool = False
    draw_count: int = 7
    target_count: int = 1
    paired: bool = False


CASES = {
    "3 rows, bond 16": Case((0, 1, 2), 16),
    "3 rows, bond 32": Case((0, 1, 2), 32),
    "5 rows, bond 16": Case((0, 1, 2, 3, 4), 16),
    "5 rows, bond 32": Case((0, 1, 2, 3, 4), 32),
    "3 rows, bond 16, complex": Case((0, 1, 2), 16, is_complex=True),
    "5 rows, bond 16, complex": Case((0, 1, 2, 3, 4), 16, is_complex=True),
    "3 ladders of 4, bond 32, complex": Case((0, 1, 2, 3) * 3, 32, is_complex=True),
    "3 rows, 8 x 8 unrelated MPS": Case((0, 1, 2), 16, draw_count=8, target_count=8),
    "3 rows, 32 pairs": Case((0, 1, 2), 16, draw_count=32, target_count=32, paired=True),
}


def draw_operands(case: Case, qubits: int) -> tuple[jax.Array, jax.Array]:
    """Return random gates and random target tensors."""
    rng = np.random.default_rng(0)
    shape = (case.draw_count, len(case.rows), qubits - 1)
    group = unitary_group if case.is_complex else ortho_group
    gates = group.rvs(4, np.prod(shape), random_state=rng).reshape(*shape, 4, 4)
    bond = case.bond_dimension
    bras = rng.normal(size=(qubits, case.target_count, bond, 2, bond))
    return jnp.asarray(gates), jnp.asarray(bras)


def compute_loss(
    case: Case, reverse_mode_only: bool, gates: jax.Array, bras: jax.Array
) -> jax.Array:
    values, log_scales = column_engine.compute_overlaps(
        GateGrid(gates, slot_rows=case.rows), bras, case.paired, reverse_mode_only=reverse_mode_only
    )
    return -(jnp.log(jnp.abs(values[..., 0])) + log_scales).sum()


def time_gradients(case: Case, qubits: int) -> list[float]:
    """Return the median CPU seconds of the hand-written gradient and of JAX's, which must agree."""
    with jax.enable_x64(True):
        operands = draw_operands(case, qubits)
        functions = [
            jax.jit(jax.grad(functools.partial(compute_loss, case, reverse_mode_only)))
            for reverse_mode_only in (True, False)
        ]
        calls = [lambda f=function: np.asarray(f(*operands)) for function in functions]
        custom, automatic = (call() for call in calls)
        if not np.linalg.norm(custom - automatic) <= 1e-8 * np.linalg.norm(automatic):
            raise RuntimeError(f"The two gradients disagree for {case}.")
        # The calls alternate, so that a change in machine load affects both.
        seconds = [[time_call(call).cpu_seconds for call in calls] for _ in range(_REPEAT_COUNT)]
    return np.median(seconds, axis=0).tolist()


@click.command(cls=Command)
@click.option("--qubits", default=100, show_default=True, type=click.IntRange(2, 1000))
@click.option("--only", multiple=True, type=click.Choice(list(CASES)), help="A case. Repeatable.")
def main(qubits: int, only: tuple[str, ...]) -> None:
    """Print the CPU milliseconds of one gradient: hand-written, by JAX, and their ratio."""
    click.echo(f"{'Case':36}{'Ours':>8}{'JAX':>8}{'Ratio':>8}")
    for name in only or CASES:
        custom, automatic = time_gradients(CASES[name], qubits)
        click.echo(f"{name:36}{1e3 * custom:8.1f}{1e3 * automatic:8.1f}{automatic / custom:8.2f}")


if __name__ == "__main__":
    main()
