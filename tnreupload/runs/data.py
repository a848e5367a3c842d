"""The training states and held-out states of a config. The two sets never share a state."""

import math
import warnings
from collections.abc import Mapping
from typing import cast

import numpy as np

from .. import _checks, datasets
from ..distributions import Distribution, Uniform
from ..evaluation import diagnostics
from ..evaluation.duplicates import find_training_duplicates, group_duplicates
from ..states.ensemble import Ensemble
from ..states.overlaps import convert_to_ensembles
from ..storage.files import load
from .config import ConfigLike, Coupling, FileData, GroundStateData, PauliData, to_run_config

DEFAULT_SIZE = 100
_HELD_OUT_DIVISOR = 5
"""A split holds out one in this many distinct states."""


def make_data(config: ConfigLike) -> tuple[Ensemble, Ensemble]:
    """Return the training and held-out states of a run, for `run(config, out, data=...)`.

    They depend only on `data`, `seed` and `evaluate.held_out`, and share no state. If couplings
    are distributions, the held-out states are computed separately, at quantiles. For listed
    couplings, or a file without `held_out`, a random fifth of the distinct states is held out. A
    dataset of one distinct state is returned as both sets, with a warning.

    Examples:
        >>> data = {"kind": "tfim", "qubits": 2, "field": [1.0, 1.1, 1.2, 1.3, 1.4]}
        >>> [len(states) for states in make_data({"data": data})]
        [4, 1]
    """
    config = to_run_config(config)
    data = config.data
    if not isinstance(data, FileData):
        return _compute_data(data, config.evaluate.held_out, config.seed)
    states = load(data.path, kind="ensemble")
    if data.held_out is None:
        return _split_states(states, config.seed)
    return remove_training_duplicates(states, load(data.held_out, kind="ensemble"))


def remove_training_duplicates(train: Ensemble, held_out: Ensemble) -> tuple[Ensemble, Ensemble]:
    """Return both sets, without the held-out states that are training states.

    For a dataset of one distinct state, both results are the object `train`.
    """
    train, held_out = convert_to_ensembles(train=train, held_out=held_out)
    is_duplicate = find_training_duplicates(train, held_out)
    if not is_duplicate.any():
        return train, held_out
    note = diagnostics.format_duplicate_note(is_duplicate.sum(), len(held_out))
    if not is_duplicate.all():
        warnings.warn(f"{note} They are excluded from the held-out set.", stacklevel=3)
        return train, held_out[~is_duplicate]
    if group_duplicates(train).any():
        raise ValueError(
            f"{note} Give other held-out states, or omit them to hold out a fifth of the data."
        )
    return _reuse_single_state(train)


def _compute_data(
    data: GroundStateData, held_out_count: int, seed: int
) -> tuple[Ensemble, Ensemble]:
    couplings = data.build_couplings()
    for name, value in couplings.items():
        if isinstance(value, list) and np.shape(value) == (2,):
            warnings.warn(
                f"`{name}` lists two states. For a range, write {{ uniform = {value} }}.",
                stacklevel=3,
            )
    kinds = list(map(type, couplings.values()))
    if list in kinds or not any(issubclass(kind, Distribution) for kind in kinds):
        return _split_states(_solve_states(data, couplings, data.size, seed, data.sampling), seed)
    train = _solve_states(data, couplings, data.size or DEFAULT_SIZE, seed, data.sampling)
    # `seed + 1` is the seed of the run's samples.
    held_out = _solve_held_out_states(data, len(train), held_out_count, seed + 2)
    return remove_training_duplicates(train, held_out)


def _solve_held_out_states(
    data: GroundStateData, training_count: int, count: int, seed: int
) -> Ensemble:
    """Return `count` states at couplings that differ from those of the training states."""
    couplings = data.build_couplings()
    sampled = {name: value for name, value in couplings.items() if isinstance(value, Distribution)}
    if any(distribution.dims > 1 for distribution in sampled.values()):
        # Disorder has too many dimensions for a low-discrepancy set to be uniform.
        return _solve_states(data, couplings, count, seed, "random")
    if data.sampling == "quantiles" and len(sampled) > 1:
        # Quantiles in several dimensions are a prefix of one Halton sequence.
        states = _solve_states(data, couplings, training_count + count, seed, "quantiles")
        return states[training_count:]
    offset = _compute_quantile_offset(training_count, count) if data.sampling == "quantiles" else 0
    if not offset:
        return _solve_states(data, couplings, count, seed, "quantiles")
    ((name, distribution),) = sampled.items()
    values = distribution.from_standard(Uniform(-1, 1).quantiles(count) + 2 * offset)
    states = _solve_states(data, couplings | {name: values.tolist()}, count, seed, "quantiles")
    states.provenance |= {
        "distributions": {name: distribution.to_dict()},
        "quantile_offset": offset,
    }
    return states


def _compute_quantile_offset(training_count: int, held_out_count: int) -> float:
    """Return the shift of the held-out quantile levels that separates them from the training ones.

    The levels (i + 1/2) / n and (j + 1/2) / m coincide if lcm / n and lcm / m are both odd. Their
    differences are then multiples of 1 / lcm, and a quarter of that keeps each level inside (0, 1).
    """
    multiple = math.lcm(training_count, held_out_count)
    do_coincide = multiple // training_count % 2 and multiple // held_out_count % 2
    return 1 / (4 * multiple) if do_coincide else 0.0


def _solve_states(
    data: GroundStateData,
    couplings: Mapping[str, Coupling],
    size: int | None,
    seed: int,
    sampling: str,
) -> Ensemble:
    options = data.model_dump(include={"tolerance", "max_bond"}, exclude_none=True)
    options |= {"size": size, "seed": seed, "sampling": sampling}
    if isinstance(data, PauliData):
        terms = cast(Mapping[str, float | str], data.terms)  # `ground_states` validates them
        return datasets.ground_states(data.qubits, terms, couplings, sector=data.sector, **options)
    return getattr(datasets, data.kind)(data.qubits, **couplings, **options)


def _split_states(states: Ensemble, seed: int) -> tuple[Ensemble, Ensemble]:
    """Hold out a random fifth of the distinct states, each with all of its duplicates."""
    groups = group_duplicates(states)
    group_count = groups.max() + 1
    if group_count == 1:
        return _reuse_single_state(states)
    order = _checks.create_rng(seed, 1).permutation(group_count)
    is_held_out = np.isin(groups, order[: max(1, group_count // _HELD_OUT_DIVISOR)])
    return states[~is_held_out], states[is_held_out]


def _reuse_single_state(states: Ensemble) -> tuple[Ensemble, Ensemble]:
    warnings.warn(diagnostics.ONE_STATE_NOTE, stacklevel=4)
    return states, states
