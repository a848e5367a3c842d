"""Writes a workload's inputs: HDF5 files for this package, and the same as arrays for the peers."""

from typing import Any

import numpy as np
import quimb.tensor as qtn
from jaxtyping import Float

import tnreupload as tnr

from .workloads import MAX_PEER_QUBITS, Workload

_DEGREE = 4
_UNRELATED_BOND_DIMENSION = 12
_DISCARDED_WEIGHT = 1e-15
"""The largest power of ten that keeps a peer's overlaps accurate to 1e-9, as this package's are."""

type Arrays = dict[str, Any]


def write_inputs(workload: Workload) -> None:
    """Write the HDF5 files, and then the arrays, whose file marks the inputs as complete."""
    arrays = {
        "ising": _prepare_ising_inputs,
        "unrelated": _prepare_unrelated_inputs,
        "paper": _prepare_paper_inputs,
        "ensembles": _prepare_ensemble_pair,
        "fields": lambda _: {},
    }[workload.kind](workload)
    with tnr.atomic_write(workload.arrays_path) as file:
        np.savez(file, **arrays)


def _prepare_ising_inputs(workload: Workload) -> Arrays:
    """Prepare Ising ground states, and a staircase early in its training on them."""
    data = tnr.datasets.tfim(workload.qubits, workload.fields)
    circuit = tnr.Staircase(workload.layer_count, _DEGREE)
    generator: Any = tnr.fit(data, circuit=circuit, steps=30, progress=False).generator
    arrays = _save_training_inputs(workload, generator, data) | {"base": generator.circuit.base[0]}
    if workload.qubits <= MAX_PEER_QUBITS:
        arrays["sites"] = _compress_states(data)
    return arrays


def _prepare_unrelated_inputs(workload: Workload) -> Arrays:
    """Prepare random real MPS, and a random staircase."""
    data = tnr.Ensemble.from_mps(
        qtn.MPS_rand_state(workload.qubits, _UNRELATED_BOND_DIMENSION, seed=seed)
        for seed in range(workload.state_count)
    )
    shape = (_DEGREE + 1, workload.layer_count, workload.qubits - 1, 6)
    generator: Any = tnr.Generator(tnr.Staircase(), np.random.RandomState(1).normal(size=shape))
    arrays = _save_training_inputs(workload, generator, data)
    return arrays | {"base": generator.circuit.base[0], "sites": _compress_states(data)}


def _prepare_paper_inputs(workload: Workload) -> Arrays:
    """Prepare Ising ground states as vectors, and the paper's circuit at random angles."""
    vectors = tnr.datasets.tfim(workload.qubits, workload.fields).to_dense()
    shape = (workload.layer_count, workload.qubits, 3)
    angles = np.random.RandomState(1).uniform(0, 2 * np.pi, shape)
    circuit = tnr.Reuploading(workload.layer_count)
    generator = tnr.Generator(circuit, angles, tnr.Uniform(-0.01, 0.01))
    arrays = _save_training_inputs(workload, generator, tnr.Ensemble.from_dense(vectors))
    return arrays | {"vectors": vectors}


def _prepare_ensemble_pair(workload: Workload) -> Arrays:
    """Prepare two ensembles of Ising ground states that share no basis."""
    arrays = {}
    for name, fields in ("data", workload.fields), ("other", workload.fields[::-1] + 1e-3):
        ensemble = tnr.datasets.tfim(workload.qubits, fields)
        tnr.save(workload.directory / f"{name}.h5", ensemble, overwrite=True)
        arrays[name] = _compress_states(ensemble[workload.sampled_states])
    return arrays


def _compress_states(ensemble: Any) -> Float[np.ndarray, "state site left 2 right"]:
    """Compress each state separately with quimb, and pad all tensors to the largest bond."""
    states = list(ensemble)
    for state in states:
        state.compress(cutoff=_DISCARDED_WEIGHT, cutoff_mode="rsum2")
        state.permute_arrays("lpr")
    bond = max(state.max_bond() for state in states)
    padded = np.zeros((len(states), ensemble.qubits, bond, 2, bond))
    for padded_state, state in zip(padded, states, strict=True):
        first, *middle, last = state.arrays
        sites = [first[None], *middle, last[..., None]]
        for padded_site, site in zip(padded_state, sites, strict=True):
            padded_site[: len(site), :, : site.shape[2]] = site
    return padded


def _save_training_inputs(workload: Workload, generator: Any, data: tnr.Ensemble) -> Arrays:
    """Save `generator` and `data`. Return the parameters, noise values and a random dense plan."""
    tnr.save(workload.directory / "generator.h5", generator, overwrite=True)
    tnr.save(workload.directory / "data.h5", data, overwrite=True)
    plan = np.random.RandomState(0).uniform(size=(workload.draw_count, workload.state_count))
    noise = generator.noise.quantiles(workload.draw_count)
    return {"params": generator.params, "xs": noise, "plan": plan / plan.sum()}
