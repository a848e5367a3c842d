"""An `Ensemble` in an HDF5 group."""

import hashlib
from typing import Any

import h5py
import numpy as np

from .. import _checks
from ..generator import Generator
from ..states.ensemble import Ensemble
from ..states.labels import validate_labels
from ..states.representations import (
    CircuitBatch,
    MPSBatch,
    SharedBasisMPS,
    StateBatch,
    StatevectorBatch,
)
from .container import (
    list_members,
    read_array,
    read_arrays,
    read_record,
    write_array,
    write_arrays,
    write_record,
)
from .generators import read_generator, write_generator

_ENERGY_NAMES = ("energies", "energy_errors")


def get_energy_arrays(ensemble: Ensemble) -> dict[str, np.ndarray]:
    """Return the energies and their errors by name, omitting those that are unknown."""
    arrays = {name: getattr(ensemble, name) for name in _ENERGY_NAMES}
    return {name: values for name, values in arrays.items() if values is not None}


def holds_only_samples(group: h5py.Group) -> bool:
    """Return whether every state is a generator's output, which can be drawn again."""
    return all(read_record(part)["kind"] == "circuit" for part in list_members(group, "parts"))


def is_duplicate(group: h5py.Group, ensemble: Ensemble) -> bool:
    """Return whether `ensemble` has the stored states, labels and energies, bit for bit."""
    record = read_record(group)
    if (record["states"], record["qubits"]) != (len(ensemble), ensemble.qubits):
        return False
    return _hash_arrays(read_ensemble(group)).items() <= _hash_arrays(ensemble).items()


def _hash_arrays(ensemble: Ensemble) -> dict[object, object]:
    labels = validate_labels(ensemble.labels, len(ensemble))
    arrays: dict[object, np.ndarray] = {("label", name): a for name, a in labels.items()}
    arrays.update(get_energy_arrays(ensemble).items())
    for part_index, (indices, batch) in enumerate(ensemble.parts):
        if isinstance(batch, CircuitBatch):
            model: Any = batch.model
            values = [batch.inputs, np.array(batch.category), model.params]
        elif isinstance(batch, StatevectorBatch):
            values = [batch.amplitudes]
        else:
            states = batch.to_mps()
            values = [*states.sites, *([] if (w := states.basis_weights) is None else [w])]
        arrays |= {(part_index, n): array for n, array in enumerate([indices, *values])}
    return {key: _hash_array(np.asarray(array)) for key, array in arrays.items()}


def _hash_array(array: np.ndarray) -> object:
    if array.dtype.kind == "U":  # the item size of text depends on the array that it came from
        return array.tolist()
    return array.shape, array.dtype, hashlib.sha256(np.ascontiguousarray(array)).digest()


def write_ensemble(group: h5py.Group, ensemble: Ensemble) -> None:
    batches = [batch for _, batch in ensemble.parts]
    models: list[Any] = list(
        dict.fromkeys(batch.model for batch in batches if isinstance(batch, CircuitBatch))
    )
    generators, parts = group.create_group("generators"), group.create_group("parts")
    for n, model in enumerate(models):
        write_generator(generators.create_group(str(n)), model)
    for n, (indices, batch) in enumerate(ensemble.parts):
        part = parts.create_group(str(n))
        write_array(part, "positions", indices)
        _write_batch(part, batch, models)
    for name, values in get_energy_arrays(ensemble).items():
        write_array(group, name, values)
    write_record(
        group,
        qubits=ensemble.qubits,
        states=len(ensemble),
        labels=write_arrays(group, "labels", validate_labels(ensemble.labels, len(ensemble))),
        provenance=ensemble.provenance,
    )


def _write_batch(group: h5py.Group, batch: StateBatch, models: list[Generator]) -> None:
    if isinstance(batch, CircuitBatch):
        index = next(n for n, model in enumerate(models) if model is batch.model)
        write_record(group, kind="circuit", generator=index, category=batch.category)
        write_array(group, "inputs", batch.inputs)
    elif isinstance(batch, StatevectorBatch):
        write_record(group, kind="dense")
        write_array(group, "amplitudes", batch.amplitudes)
    else:
        states = batch.to_mps()
        write_record(group, kind="mps")
        write_array(group, "shapes", [site.shape for site in states.sites])
        write_array(group, "tensors", np.concatenate([site.ravel() for site in states.sites]))
        if isinstance(states, SharedBasisMPS):
            write_array(group, "weights", states.weights)


def read_ensemble(group: h5py.Group) -> Ensemble:
    record = read_record(group)
    count = _checks.validate_integer("states", record["states"], 1, _checks.MAX_STATES)
    qubits = _checks.validate_integer("qubits", record["qubits"], 1, _checks.MAX_QUBITS)
    generators = list(map(read_generator, list_members(group, "generators")))
    parts = [
        (read_array(part, "positions"), _read_batch(part, generators))
        for part in list_members(group, "parts")
    ]
    order = np.sort(np.concatenate([indices for indices, _ in parts]))
    if not np.array_equal(order, np.arange(count)) or any(
        (len(batch), batch.qubits) != (len(indices), qubits) for indices, batch in parts
    ):
        raise ValueError(f"its parts do not make up {count} states on {qubits} qubits.")
    energies, errors = (
        read_array(group, name) if name in group else None for name in _ENERGY_NAMES
    )
    if any(values is not None and values.shape != (count,) for values in (energies, errors)):
        raise ValueError("it lacks one energy for each state.")
    labels = read_arrays(group, "labels", record["labels"])
    return Ensemble(parts, labels, energies, errors, record["provenance"])


def _read_batch(group: h5py.Group, generators: list[Generator]) -> StateBatch:
    record = read_record(group)
    kind = _checks.validate_choice("kind", record["kind"], ("mps", "dense", "circuit"))
    if kind == "circuit":
        model = generators[record["generator"]]
        category = _checks.validate_choice(
            "category", record["category"], range(len(model.noise_map.distributions))
        )
        return CircuitBatch(
            model, category, model.noise_map.as_points(_read_finite_array(group, "inputs"))
        )
    if kind == "dense":
        return StatevectorBatch(_read_normalized_rows(group, "amplitudes"))
    shapes, flat = read_array(group, "shapes"), _read_finite_array(group, "tensors")
    weights = _read_normalized_rows(group, "weights") if "weights" in group else None
    count, left, physical, right = shapes.T
    if (
        np.any(count != (count[0] if weights is None else 1))
        or np.any(physical != 2)
        or [*left, 1 if weights is None else weights.shape[1]] != [1, *right]
    ):
        raise ValueError(f"the tensors of {group.name} do not form a chain.")
    flat_sites = np.split(flat, np.cumsum(shapes.prod(1))[:-1])
    sites = list(map(np.reshape, flat_sites, shapes, strict=True))
    return MPSBatch(sites) if weights is None else SharedBasisMPS(sites, weights)


def _read_finite_array(group: h5py.Group, name: str) -> np.ndarray:
    array = read_array(group, name)
    if not np.isfinite(array).all():
        raise ValueError(f"{group.name}/{name} holds NaN or infinity.")
    return array


def _read_normalized_rows(group: h5py.Group, name: str) -> np.ndarray:
    array = read_array(group, name)
    if array.ndim != 2 or not np.allclose(np.linalg.norm(array, axis=1), 1):
        raise ValueError(f"the states in {group.name}/{name} are not normalised.")
    return array
