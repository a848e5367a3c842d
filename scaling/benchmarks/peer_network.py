"""quimb + cotengra + JAX: one tensor network for each pair of a draw and a state."""

import itertools
from collections.abc import Callable
from typing import Any

import cotengra
import jax
import jax.numpy as jnp
import numpy as np
import ot
import quimb.tensor as qtn
from jaxtyping import Array, Float

from .peer_jax import Scalar, X, Y, Z, build_gradient_step, select_chunk_size
from .timing import Timing, Values, time_warm_calls
from .workloads import Workload, run_gradient_descent

_CPU_CHUNK_SIZE = 5
_BYTES_PER_INTERMEDIATE_ELEMENT = 12
"""A gradient stores every float64 intermediate, and XLA stores transposed copies of some."""
_SO4_GENERATORS = [
    np.array([(-1j * np.kron(*pair)).real for pair in triple])
    for triple in ([(Y, np.eye(2)), (X, Y), (Z, Y)], [(np.eye(2), Y), (Y, X), (Y, Z)])
]

type Params = Float[Array, "order layer pair 6"]
type Sites = list[Float[Array, "*state left 2 right"]]
type PairCost = Callable[[Float[Array, "layer pair 4 4"], Sites], Scalar]


def _build_gates(
    params: Params,
    base_gates: Float[np.ndarray, "layer pair 4 4"],
    noise: Float[Array | np.ndarray, " draw"],
) -> Float[Array, "draw layer pair 4 4"]:
    """Return the real staircase's gates, as the manual defines them."""
    orders = np.arange(len(params))
    series = jnp.cos(orders * jnp.arccos(noise)[:, None]) * np.where(orders, 0.3, 1)
    factors = []
    angle_triples = jnp.split(jnp.tensordot(series, params, 1), 2, axis=-1)
    for angles, generators in zip(angle_triples, _SO4_GENERATORS, strict=True):
        norm = jnp.sqrt((angles**2).sum(-1) + 1e-30)[..., None, None]
        exponent = jnp.tensordot(angles, generators, 1)
        factors.append(jnp.cos(norm) * np.eye(4) + jnp.sin(norm) / norm * exponent)
    return factors[0] @ factors[1] @ base_gates


def _plan_pair_cost(workload: Workload, sites: list[Any]) -> tuple[PairCost, int]:
    """Plan -log|overlap| of one circuit and one state. Return it, and the draws per chunk."""
    gate_indices = list(itertools.product(range(workload.layer_count), range(workload.qubits - 1)))
    network = qtn.MPS_computational_state("0" * workload.qubits).view_as(qtn.TensorNetwork)
    for layer, pair in gate_indices:
        wires = (f"k{pair}", f"k{pair + 1}")
        network.gate_inds_(np.eye(4), wires, contract=False, tags=f"G{layer}_{pair}")
    for n, site in enumerate(sites):
        network |= qtn.Tensor(site[0], (f"b{n}", f"k{n}", f"b{n + 1}"), f"S{n}")
    optimizer = cotengra.RandomGreedyOptimizer(max_repeats=256, seed=0, parallel=False)
    tree = network.contraction_tree(optimizer, output_inds=())
    tree.simulated_anneal_(minimize="combo", seed=0)
    tree.subtree_reconfigure_(minimize="combo", seed=0)

    def compute_cost(gates: Float[Array, "layer pair 4 4"], state: Sites) -> Scalar:
        by_tag = {f"G{p}_{n}": gates[p, n].reshape(2, 2, 2, 2) for p, n in gate_indices}
        by_tag |= {f"S{n}": site for n, site in enumerate(state)}
        arrays = [
            next((by_tag[tag] for tag in tensor.tags if tag in by_tag), tensor.data)
            for tensor in network
        ]
        return -jnp.log(abs(tree.contract(arrays, backend="jax", autojit=False)))

    bytes_per_draw = _BYTES_PER_INTERMEDIATE_ELEMENT * tree.total_write() * workload.state_count
    return compute_cost, select_chunk_size(workload.draw_count, _CPU_CHUNK_SIZE, bytes_per_draw)


def _map_over_pairs(cost: PairCost) -> Callable[[Array, Sites], Float[Array, "draw state"]]:
    return jax.vmap(jax.vmap(cost, (None, 0)), (0, None))


def time_gradient(workload: Workload) -> Timing:
    params, base_gates, noise, plan = workload.load_arrays("params", "base", "xs", "plan")
    sites = workload.load_sites()

    def build_step() -> Callable[[], Values]:
        cost, chunk_size = _plan_pair_cost(workload, sites)

        def compute_loss(params: Params, sites: Sites, noise: Array, plan: Array) -> Scalar:
            gates = _build_gates(params, base_gates, noise)
            return jnp.vdot(plan, _map_over_pairs(cost)(gates, sites))

        return build_gradient_step(compute_loss, chunk_size, params, sites, noise, plan)

    timing = time_warm_calls(build_step)
    timing.note = f"bond {max(site.shape[1] for site in sites)}"
    return timing


def time_sparse_round(workload: Workload) -> Timing:
    """Contract all pairs once for the plan, then differentiate only the pairs that it matches."""
    params, base_gates, noise = workload.load_arrays("params", "base", "xs")
    sites = jax.device_put(workload.load_sites())

    def build_round() -> Callable[[], Values]:
        cost, chunk_size = _plan_pair_cost(workload, sites)

        @jax.jit
        def compute_cost_matrix(params: Params, sites: Sites) -> Array:
            gates = _build_gates(params, base_gates, noise)
            chunks = gates.reshape(-1, chunk_size, *base_gates.shape)
            return jax.lax.map(lambda chunk: _map_over_pairs(cost)(chunk, sites), chunks)

        @jax.jit
        @jax.value_and_grad
        def compute_loss_and_gradient(params: Params, matched_sites: Sites) -> Scalar:
            return jax.vmap(cost)(_build_gates(params, base_gates, noise), matched_sites).mean()

        def run_round() -> Values:
            costs = np.array(compute_cost_matrix(params, sites)).reshape(workload.draw_count, -1)
            matches = ot.emd([], [], costs / costs.max()).argmax(1)  # the plan is a permutation
            matched_sites = jax.device_put([np.asarray(site)[matches] for site in sites])
            return run_gradient_descent(
                lambda params: compute_loss_and_gradient(params, matched_sites), params
            )

        return run_round

    return time_warm_calls(build_round)
