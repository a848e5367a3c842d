"""Conversion between plain site arrays and quimb's tensor networks."""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from .. import _memory
from ..errors import LimitError
from . import mps

if TYPE_CHECKING:
    import quimb.tensor as qtn

MAX_REORDERED_BOND = 512
"""Reordering can double a bond with each swap. Beyond this, one swap takes seconds."""


def from_quimb_mps(state: qtn.TensorNetworkGenVector) -> mps.Sites:
    """Return a batch of one state, up to its norm. Qubit n is the index `state.site_ind(n)`."""
    order, arrays = _read_chain(state, lambda site: [state.site_ind(site)])
    sites = [array[None] for array in arrays]
    return sites if order == sorted(order) else _sort_qubits(sites, order)


def from_quimb_mpo(operator: qtn.MatrixProductOperator) -> mps.Sites:
    """Return the tensors (left, out, in, right), with the operator's exponent absorbed."""
    order, sites = _read_chain(operator, lambda n: [operator.upper_ind(n), operator.lower_ind(n)])
    if order != sorted(order):
        raise ValueError(f"its sites are connected in the order {order!s:.60}, not 0, 1, 2, ...")
    return [site * 10.0 ** (operator.exponent / len(sites)) for site in sites]


def to_quimb_mps(sites: mps.Sites) -> qtn.MatrixProductState:
    import quimb.tensor as qtn

    return qtn.MatrixProductState(_drop_outer_bonds([site[0] for site in sites]), shape="lpr")


def to_quimb_mpo(operator: mps.Sites) -> qtn.MatrixProductOperator:
    import quimb.tensor as qtn

    return qtn.MatrixProductOperator(_drop_outer_bonds(operator), shape="ludr")


def _drop_outer_bonds(arrays: mps.Sites) -> mps.Sites:
    arrays = [array.copy() for array in arrays]
    arrays[0] = arrays[0][0]
    arrays[-1] = arrays[-1][..., 0]
    return arrays


def _read_chain(
    network: qtn.TensorNetworkGen, get_physical_indices: Callable[[int], list[str]]
) -> tuple[list[int], mps.Sites]:
    """Return the sites in the order of their bonds, and their tensors (left, *physical, right).

    Tags and axis order are unreliable after `reindex`, so only index names are used.
    """
    if getattr(network, "cyclic", False):
        raise ValueError("it is periodic; only open chains are supported")
    physical = [get_physical_indices(site) for site in range(network.nsites)]
    tensor_ids = _find_site_tensors(network, physical)
    order, arrays = _order_sites(network, tensor_ids), []
    left: list[str] = []
    for site in order:
        tensor = network.tensor_map[tensor_ids[site]]
        right = [name for name in tensor.inds if name not in left and name not in physical[site]]
        axes = [tensor.inds.index(name) for name in (*left, *physical[site], *right)]
        array = np.asarray(tensor.data).transpose(axes)
        sizes = array.shape[len(left) : array.ndim - len(right)]
        if set(sizes) != {2}:
            raise ValueError(f"site {site} has dimension {sizes[0]}; only qubits are supported")
        array = array.reshape(math.prod(array.shape[: len(left)]), *sizes, -1)
        arrays.append(array.astype(np.result_type(array, float), copy=False))
        left = [name for name in right if len(network.ind_map[name]) == 2]
        if any(tensor.ind_size(name) > 1 for name in right if name not in left):
            raise ValueError(f"site {site} has an open index besides its physical one")
    return order, arrays


def _find_site_tensors(network: qtn.TensorNetworkGen, physical: Sequence[list[str]]) -> list[int]:
    """Return the id of the tensor that holds each site's physical indices."""
    tensor_ids: list[int] = []
    for site, names in enumerate(physical):
        if missing := [name for name in names if name not in network.ind_map]:
            raise ValueError(
                f"site {site} lacks its physical index {missing[0]!r}; after `reindex`, restore "
                "the names or set `site_ind_id`"
            )
        tensor_ids += {tensor_id for name in names for tensor_id in network.ind_map[name]}
    if not len(physical) == len(tensor_ids) == len(set(tensor_ids)) == network.num_tensors:
        raise ValueError(
            f"it has {network.num_tensors} tensors for {len(physical)} sites; contract it to "
            "exactly one tensor per site"
        )
    return tensor_ids


def _order_sites(network: qtn.TensorNetworkGen, tensor_ids: list[int]) -> list[int]:
    """Follow the bonds from one end of each connected chain to the other."""
    site_by_id = {tensor_id: site for site, tensor_id in enumerate(tensor_ids)}
    neighbors: list[set[int]] = [set() for _ in tensor_ids]
    for holders in network.ind_map.values():
        sites = {site_by_id[tensor_id] for tensor_id in holders}
        for site in sites:
            neighbors[site] |= sites - {site}
    order: dict[int, None] = {}
    for end in (site for site, others in enumerate(neighbors) if len(others) < 2):
        following = [] if end in order else [end]
        while len(following) == 1:
            order[current := following[0]] = None
            following = [site for site in neighbors[current] if site not in order]
    if len(order) < len(tensor_ids) or max(map(len, neighbors)) > 2:
        raise ValueError("its bonds are periodic or branch; only open chains are supported")
    return list(order)


def _sort_qubits(sites: mps.Sites, order: list[int]) -> mps.Sites:
    """Swap neighbouring sites until site n holds qubit n, discarding only rounding errors."""
    if not all(np.isfinite(site).all() for site in sites):
        raise ValueError("it holds NaN or infinity")
    sites, log_norms = mps.normalize_states(sites)
    if not np.isfinite(log_norms).all():
        raise ValueError("it is zero")
    max_bond = max(MAX_REORDERED_BOND, mps.get_max_bond(sites))
    state, order = to_quimb_mps(sites), list(order)
    options = {"info": {}, "cutoff": mps.ROUNDING_WEIGHT, "cutoff_mode": "rsum2"}
    for qubit in range(len(order)):
        for site in reversed(range(qubit, order.index(qubit, qubit))):
            state.swap_sites_with_compress_(site, site + 1, **options)
            order[site : site + 2] = order[site + 1], order[site]
            if (bond := state.bond_size(site, site + 1)) > max_bond:
                raise LimitError(
                    f"its qubits are permuted along the chain, and sorting them needs a bond "
                    f"dimension above {max_bond}; import it in the order of its bonds"
                )
            _memory.check_available_memory(
                32.0 * len(order) * bond**2, "sorting its permuted qubits", "Compress it first"
            )
    return from_quimb_mps(state)
