"""Families of Hamiltonians with named couplings: Pauli terms, or a function that returns MPOs."""

import dataclasses
import re
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from .. import _checks
from ..contraction import mpo, mps, quimb_conversion
from .couplings import Couplings, CouplingTable, format_couplings, get_row

_COEFFICIENT_PATTERN = re.compile(
    r"([-+]?)\s*(?:((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*\*\s*)?([^\W\d]\w*)"
)


class HamiltonianFamily(Protocol):
    """A map from couplings to a Hamiltonian."""

    rounding_noise: ClassVar[float]
    """The relative size, per site, of spurious terms that `build_mpo` may return."""

    def validate_couplings(self, table: CouplingTable) -> None:
        """Raise `ValueError` if the table's names or shapes do not fit the family."""

    def build_mpo(self, couplings: Couplings) -> mps.Sites:
        """Return a Hermitian MPO, in any gauge."""

    def to_provenance(self) -> dict[str, object]:
        """Return the `hamiltonian` and `boundary` entries of a dataset's provenance."""


class PauliTerm(NamedTuple):
    """`factor * coupling * string`, summed over every position of the string on the chain."""

    string: str
    factor: float
    coupling: str | None


@dataclasses.dataclass(frozen=True)
class AffineHamiltonian:
    """H(c) = constant + sum_k c[k] * H_k, where each part is a sum of Pauli terms."""

    qubits: int
    terms: tuple[PauliTerm, ...]
    rounding_noise: ClassVar[float] = 0.0

    @classmethod
    def from_dict(cls, qubits: int, terms: Mapping[str, float | str]) -> AffineHamiltonian:
        if not terms:
            raise ValueError("`hamiltonian` is empty. Give terms such as {'ZZ': -1, 'X': '-g'}.")
        return cls(qubits, tuple(_parse_term(qubits, *item) for item in terms.items()))

    def validate_couplings(self, table: CouplingTable) -> None:
        used = {term.coupling for term in self.terms if term.coupling}
        for name in sorted(used - set(table)):
            hint = _checks.format_suggestion(name, table)
            raise ValueError(f"The Hamiltonian uses {name!r}, but `couplings` lacks it.{hint}")
        for name in sorted(set(table) - used):
            raise ValueError(f"`couplings` has {name!r}, but no term uses it. Remove it.")
        for string, _, coupling in self.terms:
            position_count = self.qubits - len(string) + 1
            if coupling and table[coupling].shape[1:] not in ((), (position_count,)):
                raise ValueError(
                    f"`{coupling}` has shape {table[coupling].shape}, but {string!r} has "
                    f"{position_count} positions. Disorder needs shape (states, {position_count})."
                )

    def build_mpo(self, couplings: Couplings) -> mps.Sites:
        terms = [
            (string, factor * (couplings[name] if name else 1))
            for string, factor, name in self.terms
        ]
        return mpo.build_pauli_sum(self.qubits, [term for term in terms if np.any(term[1])])

    def build_parts(self, couplings: Couplings, names: list[str]) -> list[mps.Sites]:
        """Return the constant and H_k for each of `names`, with the other `couplings` fixed."""
        parts = [self.build_mpo(couplings | dict.fromkeys(names, 0.0))]
        for name in names:
            terms = [(term.string, term.factor) for term in self.terms if term.coupling == name]
            parts.append(mpo.build_pauli_sum(self.qubits, terms))
        return parts

    def to_provenance(self) -> dict[str, object]:
        joins_ends = any(len(term.string.strip("I")) == self.qubits > 2 for term in self.terms)
        return {
            "hamiltonian": [list(term) for term in self.terms],
            "boundary": None if joins_ends else "open",
        }


def _parse_term(qubits: int, string: str, coefficient: float | str) -> PauliTerm:
    if len(_checks.validate_pauli_string("hamiltonian term", string)) > qubits:
        raise ValueError(f"The term {string!r} does not fit on {qubits} qubits. Remove it.")
    if not isinstance(coefficient, str):
        factor = _checks.validate_number(f"hamiltonian[{string!r}]", coefficient)
        return PauliTerm(string, factor, None)
    if match := _COEFFICIENT_PATTERN.fullmatch(coefficient.strip()):
        return PauliTerm(string, float(match[1] + (match[2] or "1")), match[3])
    raise ValueError(
        f"The coefficient of {string!r} is {coefficient!r}. Use a number, or a "
        "coupling's name with an optional factor, such as '-field' or '0.5 * J'."
    )


@dataclasses.dataclass(frozen=True)
class MPOFunction:
    """A user's function from couplings to a quimb MPO."""

    qubits: int
    function: Callable[..., Any]
    rounding_noise: ClassVar[float] = 1e-14

    def validate_couplings(self, table: CouplingTable) -> None:
        self.build_mpo(get_row(table, 0))

    def build_mpo(self, couplings: Couplings) -> mps.Sites:
        operator = self.function(**couplings)
        try:
            return _convert_to_hermitian_mpo(operator, self.qubits)
        except ValueError as error:
            raise ValueError(
                f"`hamiltonian` returned an invalid MPO for {format_couplings(couplings)}: {error}."
            ) from None

    def to_provenance(self) -> dict[str, object]:
        name = getattr(self.function, "__qualname__", type(self.function).__name__)
        # An open MPO can hold a term that joins the two ends, so its boundary is not known.
        return {"hamiltonian": f"function {name}", "boundary": None}


def _convert_to_hermitian_mpo(operator: Any, qubits: int) -> mps.Sites:
    """Validate a quimb MPO, and remove the anti-Hermitian part that its rounding errors leave."""
    if not hasattr(operator, "upper_ind"):
        raise ValueError(f"it is a {type(operator).__name__}, not a quimb MPO")
    sites = [mpo.cast_to_real_if_exact(site) for site in quimb_conversion.from_quimb_mpo(operator)]
    if len(sites) != qubits:
        raise ValueError(f"it has {len(sites)} sites, but `qubits` is {qubits}")
    if not all(np.isfinite(site).all() for site in sites):
        raise ValueError("it contains NaN or infinity")
    adjoint = [site.conj().swapaxes(1, 2) for site in sites]
    distance, norm = mpo.compute_distance(sites, adjoint), mpo.compute_norm(sites)
    epsilon = max(float(np.finfo(np.result_type(a.dtype, 1.0)).eps) for a in operator.arrays)
    traceless_norm = mpo.compute_norm(*mpo.subtract_trace(sites))
    if distance > 1e-10 * traceless_norm + 30 * epsilon * np.sqrt(qubits) * norm:
        raise ValueError(f"it is not Hermitian, since |H - H^dagger| / |H| = {distance / norm:.1e}")
    if distance <= 1e-14 * traceless_norm:
        return sites
    total = mpo.add_operators(sites, adjoint)
    return [total[0] / 2, *total[1:]]
