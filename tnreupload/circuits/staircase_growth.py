"""The ways in which a trained staircase grows. Each keeps the states, up to a perturbation."""

import dataclasses
import functools
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Float

from .base import ADD_LAYER, EXPAND_SERIES, Circuit, GrowthAction, Requirements
from .model import Model
from .noise_encoding import count_terms

if TYPE_CHECKING:
    from .staircase import Staircase

type Growth = tuple[Circuit, np.ndarray]

_MAX_ROW_COUNT = 8
"""Automatic growth ends at the bond dimension 2**8."""
_MAX_RAISED_DEGREE = 21
_INITIAL_BOND_QUBITS = 5
_LADDER_COUNTS = 4, 6
"""The repetitions of a ladder before automatic growth widens it, and in all."""


def list_growth_actions(
    requested: Staircase, model: Model, requirements: Requirements
) -> list[GrowthAction]:
    """List the actions that the options left open in `requested` allow, best first."""
    current: Any = model.circuit
    degree = requirements.degree if requested.degree is None else requested.degree
    actions = []
    has_default_layout = requested.bond_qubits is None and current.segment_length is None
    if requested.layers is None and model.qubits > 2 and current.degree >= min(degree, 1):
        changes: dict[str, Any] = {"gates": requested.gates or "complex"}
        if has_default_layout and model.qubits > _INITIAL_BOND_QUBITS:
            changes["bond_qubits"] = current.bond_qubits or _INITIAL_BOND_QUBITS
        if dataclasses.replace(current, **changes) != current:
            actions.append(GrowthAction("restart", functools.partial(_restart, changes), True))
    # The error of segments and ladders comes from their depth, long before it does from the series.
    is_degree_open = requested.degree is None and not (
        current.segment_length or current.bond_qubits
    )
    actions += _list_depth_actions(requested, model)
    if current.degree == 0 and degree > 0:
        actions.append(GrowthAction(EXPAND_SERIES, functools.partial(_raise_degree, degree)))
    elif is_degree_open and requirements.is_smooth and current.degree <= _MAX_RAISED_DEGREE:
        degree = current.degree + max(2, current.degree // 2)
        actions.append(GrowthAction("raise_degree", functools.partial(_raise_degree, degree)))
    return actions


def _list_depth_actions(requested: Staircase, model: Model) -> list[GrowthAction]:
    """Add one layer; or, once a ladder is complete, another ladder or a layer in each ladder."""
    width, depth = getattr(model.circuit, "bond_qubits", None), model.layers
    count = width if width and depth >= width else 1
    if requested.layers is not None:
        indices = [depth] * min(count, requested.layers - depth)
        return [GrowthAction(ADD_LAYER, functools.partial(_insert_layers, indices, 0))]
    deepen = GrowthAction(ADD_LAYER, functools.partial(_insert_layers, [depth] * count, 0))
    slots = model.circuit.list_gate_slots((width or depth) + 1, model.params.shape[2])
    can_add_row = model.qubits > 1 and int(slots.max()) < _MAX_ROW_COUNT
    if not width or depth < width:
        return [deepen] * can_add_row
    ends = list(range(width, depth + 1, width))
    widen = GrowthAction("widen_ladder", functools.partial(_insert_layers, ends, 1))
    actions = [deepen] * (len(ends) < _LADDER_COUNTS[1])
    if requested.bond_qubits is None and can_add_row:
        actions.insert(len(ends) < _LADDER_COUNTS[0], widen)
    return actions


def _insert_layers(
    indices: list[int], added_width: int, model: Model, std: float, rng: np.random.RandomState
) -> Growth:
    """Insert layers near the identity. At the identity itself, a new layer has no gradient."""
    circuit: Any = model.circuit
    shape = (len(model.params), len(indices), *model.params.shape[2:])
    added, count = np.zeros(shape), model.noise_map.category_count
    added[:count] = _draw_periodic_angles(added[:count].shape, std, rng)
    changes = {
        "layers": model.layers + len(indices),
        "base": np.insert(circuit.base, indices, np.eye(4), axis=1),
        "bond_qubits": circuit.bond_qubits and circuit.bond_qubits + added_width,
    }
    return dataclasses.replace(circuit, **changes), np.insert(model.params, indices, added, axis=1)


def _draw_periodic_angles(
    shape: tuple[int, ...], std: float, rng: np.random.RandomState
) -> Float[np.ndarray, "category layer pair angle"]:
    """Repeat random angles with period 2, so that the whole chain reaches one local minimum."""
    return std * rng.standard_normal((*shape[:2], 2, shape[3]))[:, :, np.arange(shape[2]) % 2]


def _raise_degree(degree: int, model: Model, std: float, rng: np.random.RandomState) -> Growth:
    """Append series terms at zero, where they already have a gradient."""
    circuit: Any = model.circuit
    term_count = model.noise_map.category_count * count_terms(degree, model.noise_map.dims)
    params = np.pad(model.params, [(0, term_count - len(model.params))] + [(0, 0)] * 3)
    return dataclasses.replace(circuit, degree=degree), params


def _restart(
    changes: dict[str, Any], model: Model, std: float, rng: np.random.RandomState
) -> Growth:
    """Return the circuit at each category's central noise value, with new gates and layout.

    Real gates that conserve the magnetisation are free-fermion gates, so more layers of them gain
    little on an interacting chain such as XXZ. Ladders add gates without doubling the cost.
    """
    circuit: Any = model.circuit
    center = np.zeros((1, model.noise_map.dims))
    features = [model.compute_features(center, c) for c in range(model.noise_map.category_count)]
    angles = np.tensordot(np.concatenate(features), model.params, 1)
    added_count = (15 if changes["gates"] == "complex" else 6) - angles.shape[3]
    # A real circuit is a saddle point among complex ones, so perturb the new angles.
    added = _draw_periodic_angles((*angles.shape[:3], added_count), std, rng)
    return dataclasses.replace(circuit, degree=0, **changes), np.concatenate(
        [angles, added], axis=3
    )
