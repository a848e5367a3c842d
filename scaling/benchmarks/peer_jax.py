"""The paper's circuit in hand-written JAX, and the utilities that all JAX peers share."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex, Float

from .timing import Timing, Values, time_warm_calls
from .workloads import Workload

# Only a peer's own process imports this module.
jax.config.update("jax_enable_x64", True)
jax.devices()

X, Y, Z = np.array([[0, 1], [1, 0]]), np.array([[0, -1j], [1j, 0]]), np.diag([1, -1])
_QUBITS_PER_BLOCK = 4
_CPU_CHUNK_SIZE = 2

type Scalar = Float[Array, ""]
type Statevector = Complex[Array, " amplitude"]
type LayerGates = Complex[Array, "qubit 2 2"]


def select_chunk_size(draw_count: int, cpu_chunk_size: int, bytes_per_draw: float) -> int:
    """Return the draws per chunk: what fits in a CPU's cache, or in a GPU's memory."""
    if jax.default_backend() == "cpu":
        return cpu_chunk_size
    capacity = max(1, jax.devices()[0].memory_stats()["bytes_limit"] / bytes_per_draw)
    divisors = (size for size in range(1, draw_count + 1) if draw_count % size == 0)
    return max(size for size in divisors if size <= capacity)


def build_gradient_step(
    loss: Callable[..., Scalar], chunk_size: int, *inputs: Any
) -> Callable[[], Values]:
    """Return a call that differentiates `loss(params, shared, *rows)` at `inputs`, in chunks."""

    @jax.jit
    def sum_chunks(params: Array, shared: Any, *rows: Array) -> tuple[Scalar | float, Array]:
        def add_chunk(totals: Any, chunk: Any) -> tuple[Any, None]:
            term = jax.value_and_grad(loss)(params, shared, *chunk)
            return jax.tree.map(jnp.add, totals, term), None

        chunks = jax.tree.map(lambda array: array.reshape(-1, chunk_size, *array.shape[1:]), rows)
        return jax.lax.scan(add_chunk, (0.0, jnp.zeros_like(params)), chunks)[0]

    inputs = jax.device_put(inputs)
    return lambda: dict(zip(("loss", "gradient"), jax.device_get(sum_chunks(*inputs)), strict=True))


def time_simulator(
    workload: Workload, apply_layer: Callable[[Statevector, LayerGates], Statevector]
) -> Timing:
    """Time the paper's loss, where `apply_layer` applies a gate to each qubit, then the CNOTs."""
    zero_state = np.eye(1, 2**workload.qubits, dtype=complex)[0]

    def compute_loss(
        angles: Float[Array, "layer qubit 3"],
        vectors: Float[Array, "state amplitude"],
        noise: Float[Array, " draw"],
        plan: Float[Array, "draw state"],
    ) -> Scalar:
        trained_gates = _build_euler_rotation(angles[..., 0], angles[..., 1], angles[..., 2])

        def prepare_state(x: Scalar) -> Statevector:
            gates = trained_gates @ _build_euler_rotation(x, x, x)
            return jax.lax.scan(lambda *step: (apply_layer(*step), None), zero_state, gates)[0]

        return jnp.vdot(plan, 1 - abs(jax.vmap(prepare_state)(noise) @ vectors.T))

    inputs = workload.load_arrays("params", "vectors", "xs", "plan")
    bytes_per_draw = 32 * workload.layer_count * workload.qubits * len(zero_state)
    chunk_size = select_chunk_size(workload.draw_count, _CPU_CHUNK_SIZE, bytes_per_draw)
    return time_warm_calls(lambda: build_gradient_step(compute_loss, chunk_size, *inputs))


def _build_euler_rotation(
    a: Float[Array, "*batch"], b: Float[Array, "*batch"], c: Float[Array, "*batch"]
) -> Complex[Array, "*batch 2 2"]:
    """Return Rz(c) Ry(b) Rz(a)."""

    def build_rotation(pauli: np.ndarray, angle: Array) -> Array:
        half_angle = angle[..., None, None] / 2
        return jnp.cos(half_angle) * np.eye(2) - 1j * jnp.sin(half_angle) * pauli

    return build_rotation(Z, c) @ build_rotation(Y, b) @ build_rotation(Z, a)


def time_paper_gradient(workload: Workload) -> Timing:
    qubits = workload.qubits
    # The CNOTs replace each bit by the parity of those up to it, which permutes the amplitudes.
    bits = np.arange(2**qubits)[:, None] >> np.arange(qubits)[::-1] & 1
    destinations = (bits.cumsum(1) % 2 @ 2 ** np.arange(qubits)[::-1]).astype(np.int32)
    sources = destinations.argsort().astype(np.int32)

    @jax.custom_vjp
    def apply_cnots(vector: Statevector) -> Statevector:
        return vector[sources]

    # JAX's own rule for the gradient is a scatter, which is slower than this gather.
    apply_cnots.defvjp(
        lambda vector: (apply_cnots(vector), ()), lambda _, cotangent: (cotangent[destinations],)
    )

    def apply_layer(vector: Statevector, gates: LayerGates) -> Statevector:
        for block_qubits in np.array_split(range(qubits), -(-qubits // _QUBITS_PER_BLOCK)):
            block = functools.reduce(jnp.kron, [gates[qubit] for qubit in block_qubits])
            # The block's qubits become the last axis, so a whole layer restores the order.
            vector = jnp.einsum("ab,br->ra", block, vector.reshape(len(block), -1))
        return apply_cnots(vector.reshape(-1))

    return time_simulator(workload, apply_layer)
