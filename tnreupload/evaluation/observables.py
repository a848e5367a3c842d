"""Observables of samples, compared with those of held-out states."""

import functools
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int

from ..datasets.couplings import get_row
from ..datasets.hamiltonian import AffineHamiltonian, PauliTerm
from ..states import observables
from ..states.ensemble import Ensemble
from ..states.representations import MPSStates
from .report import Comparison

MAX_CUT_COUNT = 19
"""The entropy profile has at most this many cuts. An odd count includes the central one."""
RESOLUTION = 1e-4
"""An expectation value that varies by less is constant up to the error of the states."""

type Term = tuple[str, float, str | None]
"""A Pauli string, its factor and the name of its coupling, as provenance records them."""


def select_even_indices(count: int, limit: int) -> Int[np.ndarray, " index"]:
    """Return the central index of each of at most `limit` equal parts of `range(count)`."""
    size = min(count, limit)
    return (2 * np.arange(size) + 1) * count // (2 * size)


def get_subsample_size(qubits: int) -> int:
    """Return the number of states in a profile: fewer on long chains, which self-average."""
    return int(np.clip(10_000 // qubits, 25, 1000))


def get_central_site(qubits: int) -> int:
    """Return the qubit from which correlations are measured."""
    return (qubits - 1) // 2


def find_varying_operator(states: Ensemble) -> str:
    """Return the first of X, Z, Y and ZZ whose mean varies among the states, or else X."""
    subsample = states[select_even_indices(len(states), 20)]
    strings = (string for string in ("X", "Z", "Y", "ZZ") if len(string) <= states.qubits)
    return next((s for s in strings if np.ptp(subsample.expectation(s)) > RESOLUTION), "X")


def compare_observables(samples: Ensemble, held_out: Ensemble) -> dict[str, Comparison]:
    """Return the magnetisations and, on two or more qubits, the profiles."""
    ensembles = samples, held_out
    means = {letter: [states.expectation(letter) for states in ensembles] for letter in "XYZ"}
    comparisons = {
        f"magnetisation_{letter.lower()}": Comparison.from_values(values[0], values[1])
        for letter, values in means.items()
    }
    if samples.qubits == 1:
        return comparisons
    operator = find_varying_operator(held_out)
    sort_keys = means.get(operator) or [states.expectation(operator) for states in ensembles]
    return comparisons | _compare_profiles(
        *map(_select_stratified, ensembles, sort_keys, strict=True)
    )


def compare_energies(
    samples: Ensemble, held_out: Ensemble, nearest_indices: Int[np.ndarray, " sample"]
) -> tuple[Comparison, float] | None:
    """Return the energies per site, and the samples' mean excess over the held-out states.

    Sample i is measured with the Hamiltonian of held-out state `nearest_indices[i]`. The result is
    `None` if that Hamiltonian is not recorded as Pauli terms.
    """
    terms, qubits = held_out.provenance.get("hamiltonian"), held_out.qubits
    if not isinstance(terms, list) or held_out.energies is None:
        return None
    names = {name for _, _, name in terms if name}
    if not names <= set(held_out.labels):
        return None
    compute_energies = _compute_uniform_energies
    if any(held_out.labels[name].ndim > 1 for name in names):
        # With disorder each sample needs its own MPO, so only a subsample is measured.
        indices = select_even_indices(len(samples), get_subsample_size(qubits))
        samples, nearest_indices = samples[indices], nearest_indices[indices]
        compute_energies = _compute_disordered_energies
    couplings = {name: held_out.labels[name][nearest_indices] for name in names}
    energies = compute_energies(samples, terms, couplings)
    excess = float(np.mean(energies - held_out.energies[nearest_indices]) / qubits)
    return Comparison.from_values(energies / qubits, held_out.energies / qubits), excess


def _select_stratified(states: Ensemble, sort_keys: Float[np.ndarray, " state"]) -> Ensemble:
    """Return a subsample that is evenly spaced in the order of `sort_keys`."""
    ranks = select_even_indices(len(states), get_subsample_size(states.qubits))
    return states[np.sort(np.argsort(sort_keys)[ranks])]


def _compare_profiles(samples: Ensemble, held_out: Ensemble) -> dict[str, Comparison]:
    qubits = samples.qubits
    cuts = np.linspace(1, qubits - 1, min(qubits - 1, MAX_CUT_COUNT)).round().astype(int).tolist()
    distances = list(range(1, qubits - get_central_site(qubits)))
    positions = {"correlation_xx": distances, "correlation_zz": distances, "entropy": cuts}
    sample_profiles, held_out_profiles = (
        np.hsplit(
            states.compute_observable(functools.partial(_compute_profiles, cuts=cuts)),
            [len(distances), 2 * len(distances)],
        )
        for states in (samples, held_out)
    )
    return {
        name: Comparison.from_values(sample_profiles[n], held_out_profiles[n], positions[name])
        for n, name in enumerate(positions)
    }


def _compute_profiles(states: MPSStates, cuts: list[int]) -> Float[np.ndarray, "state value"]:
    """Return all profiles of a state in one row, so that its MPS is built once."""
    site = get_central_site(states.qubits)
    correlations = [
        observables.compute_correlations(states, pair, [site])[:, 0, site + 1 :]
        for pair in ("XX", "ZZ")
    ]
    return np.hstack([*correlations, observables.compute_entropies(states, cuts)])


def _compute_uniform_energies(
    states: Ensemble, terms: Sequence[Term], couplings: dict[str, Float[np.ndarray, "state ..."]]
) -> Float[np.ndarray, " state"]:
    energies = np.zeros(len(states))
    for string, factor, name in terms:
        chain_sum = states.expectation(string) * (states.qubits - len(string) + 1)
        energies += factor * (couplings[name] if name else 1) * chain_sum
    return energies


def _compute_disordered_energies(
    states: Ensemble, terms: Sequence[Term], couplings: dict[str, Float[np.ndarray, "state ..."]]
) -> Float[np.ndarray, " state"]:
    hamiltonian = AffineHamiltonian(states.qubits, tuple(PauliTerm(*term) for term in terms))
    energies = np.empty(len(states))
    for index in range(len(states)):
        operator = hamiltonian.build_mpo(get_row(couplings, index))
        measure = functools.partial(observables.compute_expectation, operator=operator)
        energies[index] = states[[index]].compute_observable(measure)[0].real
    return energies
