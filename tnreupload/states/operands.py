"""Conversion of the arguments `operator` and `sites` of `expectation` to MPO tensors."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from .. import _checks
from ..contraction import mpo, mps, quimb_conversion

if TYPE_CHECKING:
    import quimb.tensor as qtn


def to_mpo(
    operator: str | qtn.MatrixProductOperator, sites: int | Sequence[int] | None, qubits: int
) -> mps.Sites:
    """Return the tensors of a Pauli string on `sites`, or of a quimb MPO."""
    if hasattr(operator, "upper_ind"):
        if sites is not None:
            raise ValueError(f"`sites` applies to a Pauli string, got {sites!r} with an MPO.")
        return _convert_quimb_mpo(operator, qubits)
    string = _checks.validate_pauli_string("operator", operator)
    if len(string) > qubits:
        raise ValueError(f"`operator` is {string!r}, but the states have only {qubits} qubits.")
    if sites is None and len(string) < qubits:
        return mpo.build_pauli_sum(qubits, [(string, 1 / (qubits - len(string) + 1))])
    indices = validate_sites(range(qubits) if sites is None else sites, qubits)
    if len(string) == 1:
        coefficients = np.isin(range(qubits), indices) / len(indices)
        return mpo.build_pauli_sum(qubits, [(string, coefficients)])
    if len(indices) != len(string):
        raise ValueError(f"`sites` is {sites!r}. Give one site for each letter of {string!r}.")
    letters = dict(zip(indices, string, strict=True))
    return mpo.build_pauli_product("".join(letters.get(site, "I") for site in range(qubits)))


def _convert_quimb_mpo(operator: qtn.MatrixProductOperator, qubits: int) -> mps.Sites:
    if qubits != operator.L:
        raise ValueError(f"`operator` acts on {operator.L} qubits, but the states have {qubits}.")
    try:
        return quimb_conversion.from_quimb_mpo(operator)
    except ValueError as error:
        raise ValueError(f"`operator` cannot be used: {error}.") from None


def validate_sites(sites: int | Sequence[int], qubits: int) -> list[int]:
    """Return distinct site indices. Negative ones count from the end."""
    values = [
        _checks.validate_integer("sites", site, -qubits) for site in np.atleast_1d(sites).tolist()
    ]
    indices = [value % qubits for value in values]
    if not values or max(values) >= qubits or len(set(indices)) < len(indices):
        raise ValueError(f"`sites` is {sites!r}. Give distinct sites from 0 to {qubits - 1}.")
    return indices
