"""Ground states of open spin-1/2 chains."""

from collections.abc import Callable, Mapping
from concurrent.futures import Executor

import numpy as np

from .. import _checks
from .._threads import limit_blas_threads
from ..distributions import Distribution
from ..states import conversion
from ..states.ensemble import Ensemble
from .couplings import CouplingSpec, CouplingTable, build_coupling_table
from .dmrg import DEFAULT_MAX_BOND, Accuracy
from .ground_state_search import Problem
from .hamiltonian import AffineHamiltonian, HamiltonianFamily, MPOFunction
from .scan import Scan, SolvedRows
from .symmetries import Sector

DEFAULT_TOLERANCE = 1e-10


def ground_states(
    qubits: int,
    hamiltonian: Mapping[str, float | str] | Callable[..., object],
    couplings: Mapping[str, CouplingSpec] | None = None,
    *,
    size: int | None = None,
    seed: int | None = None,
    sampling: str = "random",
    sector: Mapping[str, int] | None = None,
    tolerance: float = DEFAULT_TOLERANCE,
    max_bond: int | None = None,
    executor: Executor | None = None,
) -> Ensemble:
    """Return the ground states of a family of Hamiltonians on an open chain.

    Each state carries its couplings as labels, its energy and an estimate of that energy's error.

    >>> data = ground_states(2, {"XX": "j", "YY": "j", "ZZ": "j"}, {"j": [1, 2]})
    >>> data.energies.round(9).tolist()
    [-3.0, -6.0]

    Args:
        qubits: The length of the chain, 2 or more.
        hamiltonian: Pauli strings with their coefficients, such as `{"ZZ": -1, "X": "-g"}`; each
            string is summed over all its positions on the chain. Or a function that takes the
            couplings by name and returns a quimb MPO.
        couplings: Values by name: a number, a distribution, a list (lists are zipped), or an
            array (states, sites) for disorder.
        size: The number of states, if a coupling is a distribution.
        seed: The seed of those draws. DMRG itself is deterministic.
        sampling: `"random"` draws, or evenly spread `"quantiles"`.
        sector: The eigenvalues to prefer for the flips of all qubits, such as `{"X": -1}`, where
            sectors tie in energy. By default a tie follows the neighbouring couplings.
        tolerance: The energy error per site, in units of the typical size of the terms.
        max_bond: A cap on DMRG's bond dimension, which otherwise follows from the tolerance.
        executor: A `concurrent.futures` executor or a Dask client, for independent DMRG runs.

    Raises:
        ConvergenceError: DMRG did not meet the tolerance.
        DegeneracyError: A ground state is degenerate within its symmetry sector.
    """
    qubits = _checks.validate_integer("qubits", qubits, 2, _checks.MAX_QUBITS)
    family = _create_family(qubits, hamiltonian)
    if not isinstance(couplings, Mapping | None):
        raise TypeError(f"`couplings` is {couplings!r:.60}. Give a dict, such as {{'g': [1, 2]}}.")
    if executor is not None and not hasattr(executor, "map"):
        raise TypeError(f"`executor` is {executor!r}. Give one such as ProcessPoolExecutor(4).")
    couplings = dict(couplings or {})
    table = build_coupling_table(couplings, size, seed, sampling)
    family.validate_couplings(table)
    problem = Problem(family, _validate_accuracy(tolerance, max_bond), _validate_sector(sector))

    state_count = len(next(iter(table.values()))) if table else size or 1
    points = np.column_stack([np.zeros(state_count), *table.values()])
    _, distinct, inverse = np.unique(points, axis=0, return_index=True, return_inverse=True)
    scan = Scan(problem, {name: values[distinct] for name, values in table.items()}, executor)
    with limit_blas_threads():
        parts = scan.solve()
    provenance = {
        "origin": "DMRG",
        **family.to_provenance(),
        "distributions": {
            name: spec.to_dict()
            for name, spec in couplings.items()
            if isinstance(spec, Distribution)
        },
        "sampling": sampling,
        "seed": None if seed is None else int(seed),
        "sectors": list(map(dict, dict.fromkeys(tuple(part.sector.items()) for part in parts))),
        "tolerance": problem.accuracy.tolerance,
        "max_bond": problem.accuracy.max_bond,
        "dmrg_runs": len(scan.anchors),
    }
    return _build_ensemble(parts, scan.table, provenance)[inverse]


def tfim(
    qubits: int,
    field: CouplingSpec,
    longitudinal: CouplingSpec = 0,
    *,
    size: int | None = None,
    seed: int | None = None,
    sampling: str = "random",
    tolerance: float = DEFAULT_TOLERANCE,
    max_bond: int | None = None,
    executor: Executor | None = None,
) -> Ensemble:
    """Return ground states of H = -sum Z_n Z_{n+1} - field sum X_n - longitudinal sum Z_n.

    Without a longitudinal field a state has definite parity, in the ordered phase too: +1 for
    field >= 0, and (-1)**N below. The options are those of `ground_states`.

    Examples:
        >>> tfim(8, [0.75]).energies.round(6).tolist()
        [-8.517932]
    """
    terms: dict[str, float | str] = {"ZZ": -1, "X": "-field"}
    couplings = {"field": field}
    if not (np.isscalar(longitudinal) and longitudinal == 0):
        terms["Z"], couplings["longitudinal"] = "-longitudinal", longitudinal
    return ground_states(
        qubits,
        terms,
        couplings,
        size=size,
        seed=seed,
        sampling=sampling,
        tolerance=tolerance,
        max_bond=max_bond,
        executor=executor,
    )


def xxz(
    qubits: int,
    anisotropy: CouplingSpec,
    *,
    size: int | None = None,
    seed: int | None = None,
    sampling: str = "random",
    tolerance: float = DEFAULT_TOLERANCE,
    max_bond: int | None = None,
    executor: Executor | None = None,
) -> Ensemble:
    """Return ground states of H = sum (XX + YY + anisotropy ZZ), in Pauli matrices.

    In a tie, an even chain takes the eigenvalue (-1)**(N/2) of the X flip, and an odd chain the
    eigenvalue +1 of the Z flip. The options are those of `ground_states`.

    Examples:
        >>> xxz(2, [0.5]).energies.round(9).tolist()
        [-2.5]
    """
    half, is_odd = divmod(_checks.validate_integer("qubits", qubits, 2), 2)
    return ground_states(
        qubits,
        {"XX": 1, "YY": 1, "ZZ": "anisotropy"},
        {"anisotropy": anisotropy},
        size=size,
        seed=seed,
        sampling=sampling,
        sector={"Z": 1} if is_odd else {"X": (-1) ** half},
        tolerance=tolerance,
        max_bond=max_bond,
        executor=executor,
    )


def _create_family(
    qubits: int, hamiltonian: Mapping[str, float | str] | Callable[..., object]
) -> HamiltonianFamily:
    if isinstance(hamiltonian, Mapping):
        return AffineHamiltonian.from_dict(qubits, hamiltonian)
    if callable(hamiltonian):
        return MPOFunction(qubits, hamiltonian)
    raise TypeError(f"`hamiltonian` is {hamiltonian!r:.60}. Give a dict of terms or a function.")


def _validate_accuracy(tolerance: float, max_bond: int | None) -> Accuracy:
    if not 1e-14 <= _checks.validate_positive("tolerance", tolerance) <= 1e-2:
        raise ValueError(f"`tolerance` is {tolerance}. Use a value from 1e-14 to 1e-2.")
    max_bond = DEFAULT_MAX_BOND if max_bond is None else max_bond
    return Accuracy(float(tolerance), _checks.validate_integer("max_bond", max_bond, 1))


def _validate_sector(sector: Mapping[str, int] | None) -> Sector:
    return {
        _checks.validate_choice("sector", letter, "XYZ"): int(
            _checks.validate_choice("sector", sign, (1, -1))
        )
        for letter, sign in dict(sector or {}).items()
    }


def _build_ensemble(
    parts: list[SolvedRows], labels: CouplingTable, provenance: Mapping[str, object]
) -> Ensemble:
    """Join the parts. Separately solved states of similar bond dimension share a batch."""
    sources = [(part.rows, part.states) for part in parts if len(part.rows) > 1]
    separate = [part for part in parts if len(part.rows) == 1]
    for indices, batch in conversion.group_by_bond([part.states.sites for part in separate]):
        sources.append((np.concatenate([separate[index].rows for index in indices]), batch))
    order = np.argsort(np.concatenate([part.rows for part in parts]))
    energies = np.concatenate([part.energies for part in parts])[order]
    errors = np.concatenate([part.errors for part in parts])[order] + np.spacing(np.abs(energies))
    return Ensemble(sources, labels, energies, errors, provenance)
