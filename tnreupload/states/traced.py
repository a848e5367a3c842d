"""Generated states as a JAX pytree, with differentiable observables."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Inexact

from .. import _checks, _memory
from ..contraction import column_engine, engine_selection, mps, statevector_engine
from ..contraction.backend import (
    ScaledArray,
    compute_log_magnitude,
    conjugate_transpose,
    match_precision,
)
from ..contraction.engine import ContractionEngine
from ..contraction.gate_grid import GateGrid
from . import compression, density_matrices, operands
from .ensemble import Ensemble, to_ensemble

if TYPE_CHECKING:
    import quimb.tensor as qtn

type PaddedMPS = Inexact[Array, "site state bond 2 bond"]
"""Both outer bonds use index 0 only."""
type StateBuilder = Callable[[GateGrid], Array]

jax.tree_util.register_dataclass(
    GateGrid, data_fields=["gates"], meta_fields=["lead", "ring", "slot_rows"]
)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class TracedStates:
    """Generated states whose observables JAX can trace. The methods match those of `Ensemble`.

    `Generator.apply` returns them, and `fit_objective` passes them to its objective. They are a
    pytree, and their methods support `jit`, `grad`, `jacfwd`, `vmap` and `scan`. Every result is a
    JAX array in the precision of the parameters.
    """

    gate_grid: GateGrid

    def __len__(self) -> int:
        return self.gate_grid.batch_size

    def __repr__(self) -> str:
        dtype = self.gate_grid.gates.dtype
        return f"<TracedStates: {len(self)} states on {self.qubits} qubits, {dtype}>"

    @property
    def qubits(self) -> int:
        """The number of qubits."""
        return self.gate_grid.qubits

    def to_dense(self) -> Inexact[Array, "state amplitude"]:
        """Return the amplitudes (states, 2**N). Qubit 0 is the highest bit of an index."""
        byte_count = 16 * len(self) * statevector_engine.estimate_cost(self.gate_grid).stored_size
        _memory.check_available_memory(
            min(byte_count, 2.0**1000),
            f"Tracing statevectors of {self.qubits} qubits",
            "Use `expectation`, `entropy`, `overlaps` or `compute_reduced_density_matrix`.",
        )
        return self._build_once(_build_statevectors)

    def overlaps(self, others: Ensemble | TracedStates) -> Inexact[Array, "state other"]:
        """Return <state_i|other_j>. Each state of an `Ensemble` has an arbitrary phase."""
        return self._contract_with(others).to_array()

    def log_overlaps(self, others: Ensemble | TracedStates) -> Float[Array, "state other"]:
        """Return log|<state_i|other_j>|, which is accurate where the overlap underflows.

        It is finite for orthogonal states, and so is its gradient.
        """
        return jnp.asarray(compute_log_magnitude(*self._contract_with(others)))

    def expectation(
        self,
        operator: str | qtn.MatrixProductOperator,
        *,
        sites: int | Sequence[int] | None = None,
    ) -> Float[Array, " state"]:
        """Return the real part of each state's expectation value, as in `Ensemble.expectation`."""
        states = self.to_dense() if self._is_dense else self._build_once(_build_mps)
        tensors = operands.to_mpo(operator, sites, self.qubits)
        tensors = [match_precision(tensor, states) for tensor in tensors]
        return jnp.real(self._engine.compute_expectation(states, tensors))

    def entropy(self, cut: int | None = None) -> Float[Array, " state"]:
        """Return the entropy in bits of the first `cut` qubits. Its gradient is finite at zero."""
        cut = self.qubits // 2 if cut is None else cut
        cut = _checks.validate_integer("cut", cut, 0, self.qubits)
        if self._is_dense:
            return jnp.asarray(statevector_engine.compute_entropy(self.to_dense(), cut))
        compute = _compute_noncanonical_entropy if self.gate_grid.ring else _compute_mps_entropy
        return compute(self._build_once(_build_mps), cut)

    def compute_reduced_density_matrix(
        self, sites: int | Sequence[int]
    ) -> Inexact[Array, "state ket bra"]:
        """Return the density matrices of k `sites`, with shape (states, 2**k, 2**k).

        All other qubits are traced out. The first of `sites` is the highest bit of an index.
        """
        indices = tuple(operands.validate_sites(sites, self.qubits))
        if self._is_dense:
            return jnp.asarray(density_matrices.reduce_statevectors(self.to_dense(), indices))
        return _reduce_mps(self._build_once(_build_mps), indices, not self.gate_grid.ring)

    @property
    def _engine(self) -> ContractionEngine:
        # An observable is an overlap of the state with itself.
        return engine_selection.select_engine(self.gate_grid, self.gate_grid.bond_dimension)

    @property
    def _is_dense(self) -> bool:
        return self._engine is statevector_engine

    @functools.cached_property
    def _built_states(self) -> dict[StateBuilder, Array]:
        return {}

    def _build_once(self, build_states: StateBuilder) -> Array:
        """Share the states between observables, unless they belong to an inner JAX trace."""
        if self.gate_grid.gates.ndim != 5:
            raise ValueError(
                f"These states have the leading axes {self.gate_grid.gates.shape[:-5]} from `vmap` "
                "or `scan`. Call the method inside the mapped function, or under `jax.vmap`."
            )
        if (states := self._built_states.get(build_states)) is None:
            states = build_states(self.gate_grid)
            # `jax.extend` has a public test, but importing it invalidates the caller's `jit` cache.
            if getattr(states, "_trace", None) is getattr(self.gate_grid.gates, "_trace", None):
                self._built_states[build_states] = states
        return states

    def _contract_with(self, others: Ensemble | TracedStates) -> ScaledArray:
        """Return <state_i|other_j> as values and log scales, both (state, other)."""
        others = others if isinstance(others, TracedStates) else to_ensemble("others", others)
        if others.qubits != self.qubits:
            raise ValueError(
                f"`others` has {others.qubits} qubits but the generated states have "
                f"{self.qubits}. Give states on {self.qubits} qubits."
            )
        if self._is_dense:
            vectors = self.to_dense()
            products = vectors.conj() @ match_precision(others.to_dense(), vectors).T
            return ScaledArray(products, jnp.zeros_like(products.real))
        bras: Any
        if isinstance(others, TracedStates):
            bras = others._build_once(_build_mps).conj()
        else:
            bras = compression.compress_separately(others, 0, real=False).to_bras()
        values, log_scales = _contract_columns(self.gate_grid, bras)
        return ScaledArray(values[..., 0].conj(), log_scales)


# These are compiled on their own so that calls outside `jit` reuse the code. Within it, JAX
# inlines them.
_build_statevectors = jax.jit(statevector_engine.build_states)
_compute_mps_entropy = jax.jit(column_engine.compute_entropy, static_argnums=1)


@jax.jit
def _contract_columns(gate_grid: GateGrid, bras: PaddedMPS) -> ScaledArray:
    return column_engine.compute_overlaps(gate_grid, match_precision(bras, gate_grid.gates))


@jax.jit
def _build_mps(gate_grid: GateGrid) -> PaddedMPS:
    """Return the states as MPS. They are right-canonical unless the circuit is a ring."""
    if not gate_grid.ring:
        return jnp.asarray(column_engine.build_states(gate_grid))
    shape = (gate_grid.qubits, gate_grid.batch_size, gate_grid.branch_count)
    bond = gate_grid.bond_dimension
    _memory.check_available_memory(
        6 * gate_grid.gates.itemsize * shape[0] * shape[1] * bond**2,
        f"The MPS of a ring of {gate_grid.slot_count} layers on {gate_grid.qubits} qubits",
        "Use fewer layers.",
    )
    branches = column_engine.build_states(GateGrid(gate_grid.expand_branches(), gate_grid.lead))
    # A sum of MPS is block diagonal, and its outer bonds join all blocks to the first.
    routes = np.tile(np.eye(shape[2], dtype=branches.dtype), (2, shape[0], 1, 1))
    routes[0, 0] = routes[1, -1] = np.eye(1, shape[2])
    branches = branches.reshape(*shape, *branches.shape[2:])
    return jnp.einsum("nbklsr,nki,nkj->nbilsjr", branches, *routes).reshape(*shape[:2], bond, 2, -1)


def _build_boundary(states: PaddedMPS) -> Inexact[Array, "state 1 bond bond"]:
    state_count, bond = states.shape[1:3]
    return jnp.zeros((state_count, 1, bond, bond), states.dtype).at[..., 0, 0].set(1)


def _reflect_chain(states: PaddedMPS) -> PaddedMPS:
    return states[::-1].swapaxes(2, 4)


@functools.partial(jax.jit, static_argnums=(1, 2))
def _reduce_mps(
    states: PaddedMPS, indices: tuple[int, ...], is_right_canonical: bool
) -> Inexact[Array, "state ket bra"]:
    reflected = [len(states) - 1 - index for index in indices]
    matrices = density_matrices.reduce_mps(
        _reflect_chain(states), _build_boundary(states), reflected, is_right_canonical
    )
    return jnp.asarray(matrices[:, 0])


@functools.partial(jax.jit, static_argnums=1)
def _compute_noncanonical_entropy(states: PaddedMPS, cut: int) -> Float[Array, " state"]:
    """Return the entropy from the Gram matrices of both halves, for MPS in any gauge."""
    left, right = (
        density_matrices.absorb_sites(_build_boundary(states), half)[:, 0]
        for half in (_reflect_chain(states[:cut]), states[cut:])
    )
    # The Gram matrix is singular. A shift at the level of its rounding errors makes it definite.
    shifts = jax.lax.stop_gradient(right.real.trace(axis1=1, axis2=2)) * jnp.finfo(right.dtype).eps
    identity = jnp.eye(right.shape[1], dtype=right.dtype)
    factors = jnp.linalg.cholesky(right.conj() + 4 * shifts[:, None, None] * identity)
    return jnp.asarray(mps.compute_entropy(conjugate_transpose(factors) @ left @ factors))
