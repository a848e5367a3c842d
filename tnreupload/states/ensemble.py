"""A sequence of quantum states."""

import numbers
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Float, Inexact, Int
from numpy.typing import ArrayLike

from .. import _checks, _memory
from .._threads import map_in_threads
from ..contraction import mps, quimb_conversion
from . import conversion, density_matrices, gauge, measurement, observables, operands
from .labels import Label, concatenate_labels, validate_labels
from .representations import DEFAULT_TOLERANCE, MPSStates, SharedBasisMPS, StateBatch

if TYPE_CHECKING:
    import quimb.tensor as qtn

type Part = tuple[Int[np.ndarray, " state"], StateBatch]
"""A batch, with the index of each of its states in the ensemble."""


class Ensemble:
    """Normalised pure states on the same qubits.

    Get one from `datasets`, `Generator.sample`, `load`, `from_mps` or `from_dense`. An integer
    index gives a quimb MPS. A slice, index array or mask gives an `Ensemble`, and `+` joins two.

    Attributes:
        labels: Arrays with one row for each state, by name.
        energies: Each state's energy under its own Hamiltonian, or `None`.
        energy_errors: An estimate of each energy's distance from the exact one, or `None`.
        provenance: How the states were made, as plain values.

    Examples:
        >>> states = Ensemble.from_dense([[1, 0, 0, 0], [1, 0, 0, 1]], {"name": ["zero", "Bell"]})
        >>> states.entropy().round(9)
        array([0., 1.])
        >>> states[states.labels["name"] == "Bell"].expectation("XX").round(9)
        array([1.])
    """

    def __init__(
        self,
        parts: Sequence[Part],
        labels: Mapping[str, ArrayLike] | None = None,
        energies: Float[np.ndarray, " state"] | None = None,
        energy_errors: Float[np.ndarray, " state"] | None = None,
        provenance: Mapping[str, Any] | None = None,
    ) -> None:
        self.parts = tuple(parts)
        self.labels: dict[str, Label] = validate_labels(labels, len(self))
        self.energies = energies
        self.energy_errors = energy_errors
        self.provenance = dict(provenance or {})

    @classmethod
    def from_mps(
        cls, states: Iterable[Any], labels: Mapping[str, ArrayLike] | None = None
    ) -> Ensemble:
        """Import open-chain quimb or TeNPy MPS, of any bond size, gauge, norm and phase."""
        return cls(conversion.from_mps(states), labels, provenance={"origin": "imported MPS"})

    @classmethod
    def from_dense(
        cls, array: ArrayLike, labels: Mapping[str, ArrayLike] | None = None
    ) -> Ensemble:
        """Import amplitudes (states, 2**N) of any norm. Qubit 0 is the highest bit of an index."""
        _checks.reject_tracers("array", array, "Use the methods of `TracedStates`.")
        batch = conversion.from_dense(array)
        return cls([(np.arange(len(batch)), batch)], labels, provenance={"origin": "vectors"})

    @classmethod
    def concatenate(cls, ensembles: Iterable[Ensemble]) -> Ensemble:
        """Join ensembles in order. A label that one lacks is filled with NaN, or empty text."""
        members = [to_ensemble("ensembles", ensemble) for ensemble in ensembles]
        if len(sizes := {member.qubits for member in members}) != 1:
            raise ValueError(f"`ensembles` have {sorted(sizes)} qubits. Give ones of one size.")
        counts = [len(member) for member in members]
        parts = [
            (indices + start, batch)
            for member, start in zip(members, np.cumsum([0, *counts]), strict=False)
            for indices, batch in member.parts
        ]
        labels = {
            name: concatenate_labels(name, [m.labels.get(name) for m in members], counts)
            for name in dict.fromkeys(name for member in members for name in member.labels)
        }
        energies, errors = (
            concatenate_labels(name, arrays, counts)
            if any(array is not None for array in arrays)
            else None
            for name, arrays in (
                ("energies", [member.energies for member in members]),
                ("energy_errors", [member.energy_errors for member in members]),
            )
        )
        records = [member.provenance for member in members]
        is_shared = all(record == records[0] for record in records)
        return cls(
            parts, labels, energies, errors, records[0] if is_shared else {"joined": records}
        )

    def __add__(self, other: Ensemble) -> Ensemble:
        return Ensemble.concatenate([self, other])

    def __len__(self) -> int:
        return sum(len(indices) for indices, _ in self.parts)

    def __iter__(self) -> Iterator[qtn.MatrixProductState]:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        return (
            f"<Ensemble of {len(self)} states on {self.qubits} qubits, labels {list(self.labels)}>"
        )

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, numbers.Integral):
            if not -len(self) <= int(index) < len(self):
                raise IndexError(f"There is no state {index} in an ensemble of {len(self)}.")
            state = self[[index]].parts[0][1].to_mps()
            return quimb_conversion.to_quimb_mps(
                state.sites if not isinstance(state, SharedBasisMPS) else state.to_right_canonical()
            )
        selected = np.arange(len(self))[index]
        if selected.ndim != 1 or not selected.size:
            raise IndexError(
                f"The index {index!r:.60} must select a flat list of one or more states."
            )
        part_indices, local_indices = np.empty((2, len(self)), int)
        for n, (indices, _) in enumerate(self.parts):
            part_indices[indices], local_indices[indices] = n, np.arange(len(indices))
        parts = []
        for n in np.unique(part_indices[selected]):
            indices = np.flatnonzero(part_indices[selected] == n)
            parts.append(
                (indices, self.parts[n][1].select_states(local_indices[selected[indices]]))
            )
        energies, errors = (
            a if a is None else a[selected] for a in (self.energies, self.energy_errors)
        )
        labels = {name: values[selected] for name, values in self.labels.items()}
        return Ensemble(parts, labels, energies, errors, self.provenance)

    @property
    def qubits(self) -> int:
        """The number of qubits."""
        return self.parts[0][1].qubits

    def gather_rows(self, function: Callable[[StateBatch], np.ndarray]) -> np.ndarray:
        """Apply a function to each batch, and put the rows in the ensemble's order."""
        rows = [function(batch) for _, batch in self.parts]
        return self._restore_order(rows)

    def _restore_order(self, rows: list[np.ndarray]) -> np.ndarray:
        indices = np.concatenate([indices for indices, _ in self.parts])
        joined = rows[0] if len(rows) == 1 else np.concatenate(rows)
        return joined if np.all(np.diff(indices) > 0) else joined[np.argsort(indices)]

    def compute_observable(self, function: Callable[[MPSStates], np.ndarray]) -> np.ndarray:
        """Evaluate a smooth function of MPS on every state, to the default tolerance."""
        return self.gather_rows(
            lambda batch: batch.map_smooth_function(
                lambda chunk: function(chunk.to_mps()), DEFAULT_TOLERANCE, batch.mps_element_count
            )
        )

    def to_dense(self) -> Inexact[np.ndarray, "state amplitude"]:
        """Return the amplitudes (states, 2**N). Qubit 0 is the highest bit of an index."""
        _memory.check_available_memory(
            32 * len(self) * 2**self.qubits,
            f"`to_dense` of {len(self)} states on {self.qubits} qubits",
            "Take fewer states, or index the ensemble to get MPS.",
        )
        return self.gather_rows(
            lambda batch: batch.map_chunks(lambda p: p.to_vectors(), 2**self.qubits)
        )

    def expectation(
        self, operator: str | qtn.MatrixProductOperator, *, sites: int | Sequence[int] | None = None
    ) -> Inexact[np.ndarray, " state"]:
        """Return each state's expectation value.

        Args:
            operator: A Pauli string such as `"ZZ"`, placed on adjacent sites and averaged along
                the chain; or a quimb MPO. A non-Hermitian MPO gives complex values.
            sites: One site for each letter, in place of the average. A single letter is
                averaged over the sites given.
        """
        tensors = operands.to_mpo(operator, sites, self.qubits)
        values = self.compute_observable(
            lambda states: observables.compute_expectation(states, tensors)
        )
        is_real = np.abs(values.imag).max() <= DEFAULT_TOLERANCE * max(1, np.abs(values).max())
        return values.real if is_real else values

    def correlations(self, pair: str = "ZZ") -> Float[np.ndarray, "state site site"]:
        """Return <A_i B_j> for two Pauli letters AB, with shape (states, N, N).

        The means are not subtracted. The diagonal is 1 for equal letters, and 0 (the real part)
        for different ones.
        """
        if len(_checks.validate_pauli_string("pair", pair)) != 2 or "I" in pair:
            raise ValueError(_checks.format_requirement("pair", "two of X, Y and Z", pair))
        _memory.check_available_memory(
            24.0 * len(self) * self.qubits**2, "`correlations`", "Slice the ensemble first."
        )
        sites = list(range(self.qubits))

        def compute_matrices(states: MPSStates) -> np.ndarray:
            upper = observables.compute_correlations(states, pair, sites)
            if pair[0] == pair[1]:
                return upper + upper.swapaxes(1, 2) + np.eye(self.qubits)
            return upper + observables.compute_correlations(states, pair[::-1], sites).swapaxes(
                1, 2
            )

        return self.compute_observable(compute_matrices)

    def entropy(self, cut: int | None = None) -> Float[np.ndarray, " state"]:
        """Return the entanglement entropy, in bits, of the first `cut` qubits (default: half)."""
        cut = self.qubits // 2 if cut is None else _checks.validate_integer("cut", cut)
        if cut > self.qubits:
            raise ValueError(_checks.format_requirement("cut", f"at most {self.qubits}", cut))
        return np.maximum(
            self.compute_observable(lambda s: observables.compute_entropies(s, [cut])[:, 0]), 0
        )

    def compute_reduced_density_matrix(
        self, sites: int | Sequence[int]
    ) -> Inexact[np.ndarray, "state ket bra"]:
        """Return the density matrices of k `sites`, with shape (states, 2**k, 2**k).

        All other qubits are traced out. The first of `sites` is the highest bit of an index.

        Examples:
            >>> Ensemble.from_dense([[1, 0, 0, 1]]).compute_reduced_density_matrix([0]).round(9)
            array([[[0.5, 0. ],
                    [0. , 0.5]]])
        """
        indices = operands.validate_sites(sites, self.qubits)
        density_matrices.check_density_memory(len(indices), len(self))

        def reduce_states(chunk: StateBatch) -> np.ndarray:
            if chunk.is_dense:
                return np.asarray(density_matrices.reduce_statevectors(chunk.to_vectors(), indices))
            return observables.compute_density_matrices(chunk.to_mps(), indices)

        def reduce_batch(batch: StateBatch) -> np.ndarray:
            # One bond's share of an MPS is the size of one environment.
            site_size = (batch.element_count + batch.mps_element_count) / self.qubits
            element_count = batch.mps_element_count + 4 ** len(indices) * site_size
            return batch.map_smooth_function(reduce_states, DEFAULT_TOLERANCE, element_count)

        return self.gather_rows(reduce_batch)

    def measure(self, shots: int, *, basis: str = "Z", seed: int | None = None) -> Any:
        """Measure every qubit of every state, `shots` times, with exact probabilities.

        Args:
            shots: The number of repetitions for each state.
            basis: `"X"`, `"Y"`, `"Z"`, or `"random"` for a new Pauli basis on each qubit and shot.
            seed: The same seed gives the same outcomes.

        Returns:
            Outcomes (states, shots, qubits) as int8: 0 for the eigenvalue +1 and 1 for -1. With
            `"random"`, the pair (outcomes, bases), where a basis is 0, 1 or 2 for X, Y or Z.
        """
        shots = _checks.validate_integer("shots", shots, 1)
        _checks.validate_choice("basis", basis, [*measurement.BASES, "random"])
        _memory.check_available_memory(
            3 * len(self) * shots * self.qubits, "`measure`", "Use fewer shots."
        )
        rng = _checks.create_rng(seed)

        def measure_batch(batch: StateBatch) -> np.ndarray:
            chunks = batch.split_into_chunks(batch.mps_element_count)
            seeds = [rng.randint(2**62, size=len(chunk), dtype=np.int64) for chunk in chunks]
            return np.concatenate(
                map_in_threads(
                    lambda n: measurement.sample_outcomes(
                        chunks[n].to_mps(), shots, basis, seeds[n]
                    ),
                    range(len(chunks)),
                )
            )

        packed = self.gather_rows(measure_batch)
        return (packed & 1, packed >> 1) if basis == "random" else packed & 1

    def to_arrays(
        self, *, tolerance: float = DEFAULT_TOLERANCE, max_bond: int | None = None
    ) -> Inexact[np.ndarray, "state site bond 2 bond"]:
        """Return each state's own MPS as one array (states, N, bond, 2, bond), padded with zeros.

        An amplitude is element [0, 0] of the product of `array[i, n, :, bit_n, :]` along n. Each
        bond has the square roots of its Schmidt values on both sides, in a basis that is fixed by
        the state alone, as is the global phase. The arrays vary smoothly along a family, except
        near isolated points where that basis is singular.

        Args:
            tolerance: The infidelity that truncation may cause.
            max_bond: Truncate or pad to exactly this bond, so that datasets match in shape.
        """
        cutoff = _checks.validate_positive("tolerance", tolerance) / self.qubits
        bond = None if max_bond is None else _checks.validate_integer("max_bond", max_bond, 1)

        def fix_gauge(chunk: StateBatch) -> mps.Sites:
            return gauge.fix_symmetric_gauge(chunk.to_mps(), cutoff, bond)

        def check_memory(size: int) -> None:
            needed = 48 * len(self) * self.qubits * size**2
            _memory.check_available_memory(
                needed, "`to_arrays`", "Slice the ensemble, or set `max_bond`."
            )

        check_memory(bond or mps.get_max_bond(fix_gauge(self.parts[0][1].select_states(slice(1)))))
        batches = [
            map_in_threads(
                fix_gauge, batch.split_into_chunks(batch.mps_element_count + 2**8 * self.qubits)
            )
            for _, batch in self.parts
        ]
        size = bond or max(mps.get_max_bond(sites) for part in batches for sites in part)
        check_memory(size)
        rows = [mps.pad_sites(mps.stack_batches(part), size).swapaxes(0, 1) for part in batches]
        return np.ascontiguousarray(self._restore_order(rows))


def to_ensemble(name: str, states: Any) -> Ensemble:
    """Accept an `Ensemble`, a list of MPS, or an array of amplitudes."""
    if isinstance(states, Ensemble):
        return states
    if hasattr(states, "gate_grid"):  # `TracedStates`, whose module imports JAX
        raise TypeError(
            f"`{name}` is a TracedStates, but this function computes with NumPy. In traced code, "
            "use its methods, such as `overlaps`, or call a `TransportLoss`. Outside it, get an "
            "Ensemble from `generator.with_params(params).states(noise)`."
        )
    _checks.reject_tracers(name, states, "Use `TracedStates.overlaps`, or call a `TransportLoss`.")
    first = states[0] if isinstance(states, list | tuple) and states else states
    if conversion.is_mps(first):
        return Ensemble.from_mps(states)
    if hasattr(states, "__array__") or isinstance(states, list | tuple):
        return Ensemble.from_dense(states)
    raise TypeError(
        f"`{name}` is a {type(states).__name__}. Give an Ensemble, a list of MPS, or amplitudes."
    )
