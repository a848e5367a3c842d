"""The table of coupling values, with one row for each state of a dataset."""

from collections.abc import Mapping

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from .. import _checks
from ..distributions import Distribution, Uniform

type CouplingSpec = ArrayLike | Distribution
type CouplingTable = dict[str, Float[np.ndarray, "state ..."]]
type Couplings = dict[str, float | Float[np.ndarray, " position"]]


def get_row(table: CouplingTable, index: int) -> Couplings:
    return {name: v[index] if v.ndim > 1 else float(v[index]) for name, v in table.items()}


def format_couplings(couplings: Couplings) -> str:
    """Name a Hamiltonian by its couplings, for error messages."""
    with np.printoptions(threshold=6, precision=4):
        text = ", ".join(f"{name}={value}" for name, value in couplings.items())
    return text or "the Hamiltonian"


def build_coupling_table(
    couplings: Mapping[str, CouplingSpec],
    size: int | None,
    seed: int | None,
    sampling: str = "random",
) -> CouplingTable:
    """Return each coupling's values, with shape (states,) or, for disorder, (states, sites)."""
    _checks.validate_choice("sampling", sampling, ("random", "quantiles"))
    rng = _checks.create_rng(seed)
    if size is not None:
        size = _checks.validate_integer("size", size, 1, _checks.MAX_STATES)
    drawn = {name: value for name, value in couplings.items() if isinstance(value, Distribution)}
    table = {
        name: _checks.validate_real_array(name, value)
        for name, value in couplings.items()
        if name not in drawn
    }
    for name, values in table.items():
        if values.ndim > 2 or not values.size:
            raise ValueError(
                f"`{name}` has shape {values.shape}. Give a number, a distribution, a list with "
                "one value for each state, or disorder as shape (states, sites)."
            )
    lengths = {name: len(values) for name, values in table.items() if values.ndim}
    if size is not None:
        lengths["size"] = size
    if len(set(lengths.values())) > 1:
        raise ValueError(f"Lists of couplings are zipped, but their lengths differ: {lengths}.")
    if drawn and not lengths:
        raise ValueError(f"`{next(iter(drawn))}` is a distribution. Give `size`, such as size=100.")
    state_count = next(iter(lengths.values()), 1)
    if drawn:
        # One joint draw keeps the couplings independent, and their quantiles evenly spread.
        joint = Uniform(-1, 1, dims=sum(value.dims for value in drawn.values()))
        draws = (
            joint.draw_values(state_count, rng)
            if sampling == "random"
            else joint.quantiles(state_count)
        )
        ends = np.cumsum([value.dims for value in drawn.values()])
        columns = np.split(draws.reshape(state_count, -1), ends[:-1], axis=1)
        for (name, value), standard in zip(drawn.items(), columns, strict=True):
            table[name] = value.from_standard(standard if value.dims > 1 else standard[:, 0])
    return {
        name: table[name] if table[name].ndim else np.full(state_count, table[name])
        for name in couplings
    }
