"""Detection of repeated states, which must not be both training states and held-out states."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int

from ..states.ensemble import Ensemble
from ..states.overlaps import overlaps

DUPLICATE_COST = 1e-11
"""States within this cost, 1 - |<a|b>|, are one state. It is below DMRG's default tolerance and
above the rounding error of an overlap on the longest chain."""
_COUPLING_TOLERANCE = 1e-12
"""The relative difference between two computations of one coupling, such as one quantile."""
_BLOCK_SIZE = 16
"""States per overlap call: enough to amortise the call, with few superfluous pairs."""
_PARAMETRIZED_ORIGINS = ("ring", "correlated noise")
"""The datasets without a Hamiltonian whose labels determine their states."""

type Indices = Int[np.ndarray, " index"]
type EqualityTest = Callable[[Indices, Indices], Bool[np.ndarray, "row column"]]


def group_duplicates(states: Ensemble) -> Int[np.ndarray, " state"]:
    """Return a group index for each state. Equal couplings or equal states share a group.

    Examples:
        >>> group_duplicates(Ensemble.from_dense([[1, 0], [0, 1], [-2j, 0]])).tolist()
        [0, 1, 0]
    """
    couplings = _stack_couplings(states)
    groups = np.arange(len(states)) if couplings is None else _group_couplings(couplings)
    representatives, inverse = np.unique(groups, return_inverse=True)
    return np.unique(_group_states(states[representatives]), return_inverse=True)[1][inverse]


def find_training_duplicates(train: Ensemble, held_out: Ensemble) -> Bool[np.ndarray, " held_out"]:
    """Return a mask of the held-out states that are also training states.

    Ground states of one Hamiltonian are compared by their couplings: two DMRG runs of one coupling
    differ by their tolerance, and two distinct couplings are independent however close they are.
    So are other families whose labels determine the state: among a few hundred random draws of one
    parameter, some pairs are within `DUPLICATE_COST` by chance.
    """
    couplings = _stack_couplings(train, held_out)
    if couplings is None:
        # Without labels, which may have incompatible shapes in the two sets.
        groups = _group_states(Ensemble(train.parts) + Ensemble(held_out.parts))
    else:
        groups = _group_couplings(couplings)
    return np.isin(groups[len(train) :], groups[: len(train)])


def _stack_couplings(*ensembles: Ensemble) -> Float[np.ndarray, "state coupling"] | None:
    """Return the couplings of all states, or `None` unless they are of one recorded family."""
    signatures = [
        (
            _identify_family(ensemble.provenance),
            {name: values.shape[1:] for name, values in ensemble.labels.items()},
        )
        for ensemble in ensembles
    ]
    family, shapes = signatures[0]
    if family is None or not shapes or any(other != signatures[0] for other in signatures):
        return None
    columns = [np.concatenate([ensemble.labels[name] for ensemble in ensembles]) for name in shapes]
    table = np.column_stack(
        [np.unique_inverse(c).inverse_indices if c.dtype.kind == "U" else c for c in columns]
    )
    return table if table.dtype.kind == "f" and np.isfinite(table).all() else None


def _identify_family(provenance: Mapping[str, Any]) -> object:
    """Return what maps an ensemble's labels to its states, or `None` if that is not recorded."""
    if members := provenance.get("joined"):
        keys = [
            (_identify_family(member), member.get("boundary"), member.get("sectors"))
            for member in members
        ]
        return keys[0][0] if all(key == keys[0] for key in keys) else None
    if provenance.get("origin") in _PARAMETRIZED_ORIGINS:
        return provenance["origin"], provenance.get("axis")
    return provenance.get("hamiltonian")


def _group_couplings(couplings: Float[np.ndarray, "state coupling"]) -> Indices:
    scaled = couplings / np.maximum(np.abs(couplings).max(0), np.finfo(float).tiny)

    def compare_items(rows: Indices, columns: Indices) -> Bool[np.ndarray, "row column"]:
        # `atol` covers the rounding of a value near zero in a range such as [-1, 1].
        pairs = scaled[rows, None], scaled[columns]
        return np.isclose(*pairs, rtol=_COUPLING_TOLERANCE, atol=1e-15).all(2)

    return _group_by_features(scaled, 2 * _COUPLING_TOLERANCE, compare_items)


def _group_states(states: Ensemble) -> Indices:
    strings = [string for string in ("X", "Z", "XX", "ZZ") if len(string) <= states.qubits]
    features = np.column_stack([states.expectation(string) for string in strings])

    def compare_items(rows: Indices, columns: Indices) -> Bool[np.ndarray, "row column"]:
        values = overlaps(states[rows], states[columns], tolerance=DUPLICATE_COST / 10)
        return 1 - np.abs(values) <= DUPLICATE_COST

    # Pauli expectations differ by at most twice the trace distance, which is below sqrt(2 cost).
    return _group_by_features(features, 2 * np.sqrt(2 * DUPLICATE_COST), compare_items)


def _group_by_features(
    features: Float[np.ndarray, "item feature"], radius: float, compare_items: EqualityTest
) -> Indices:
    """Return the index of a representative for each item, without testing all pairs.

    Each feature of two equal items must differ by at most `radius`. The items are sorted by a
    weighted mean of their features, and `compare_items` only receives neighbours in that order.
    """
    # Irrational weights keep permuted features apart.
    keys = np.average(features, axis=1, weights=np.sqrt(np.arange(features.shape[1]) + np.pi))
    order = np.argsort(keys, kind="stable")
    is_near_next = np.diff(keys[order]) <= radius
    pending = order[np.append(is_near_next, False) | np.insert(is_near_next, 0, False)]
    representatives = np.arange(len(keys))
    while pending.size:
        block = pending[:_BLOCK_SIZE]
        window = pending[keys[pending] <= keys[block[-1]] + radius]
        equal = compare_items(block, window) | (block[:, None] == window)
        is_matched = equal.any(0)
        representatives[window[is_matched]] = block[equal.argmax(0)[is_matched]]
        pending = np.concatenate([window[~is_matched], pending[len(window) :]])
    return representatives
