"""Seeded random Hamiltonians, checked against oracles that share no code with the package.

Run 1000 cases with `PYTHONPATH=tests python tests/datasets/differential.py 1000`.
"""

import argparse
import collections
import dataclasses
import itertools
import time
from unittest import mock

import numpy as np
import reference

import tnreupload as tnr
from tnreupload.datasets import exact_diagonalization

TOLERANCE = 1e-10
RIGHT, DEGENERATE, ERROR, WRONG = OUTCOMES = "right", "true degeneracy", "other error", "wrong"


@dataclasses.dataclass
class Case:
    """`terms` maps a Pauli string to its coefficients: (states,), or (states, positions)."""

    qubits: int
    terms: dict
    oracle: object
    force_dmrg: bool = False

    def __len__(self):
        return len(next(iter(self.terms.values())))

    def get_row(self, index):
        return {
            string: np.broadcast_to(values[index], self.qubits - len(string) + 1)
            for string, values in self.terms.items()
        }

    def solve(self):
        limit = 0 if self.force_dmrg else exact_diagonalization.MAX_DIMENSION
        with mock.patch.object(exact_diagonalization, "MAX_DIMENSION", limit):
            names = {string: string for string in self.terms}
            return tnr.datasets.ground_states(self.qubits, names, self.terms)


@dataclasses.dataclass
class Expected:
    """The lowest energy if it is known, the gap within its sector, and a check of the state."""

    energy: float | None
    sector_gap: float
    check_state: object


def compute_allowed_error(qubits, row):
    return TOLERANCE * np.sqrt(qubits * sum(np.sum(values**2) for values in row.values()))


def diagonalize_exactly(qubits, row):
    matrix = reference.build_hamiltonian(qubits, row).toarray()
    energies, vectors = np.linalg.eigh(matrix)
    allowed = compute_allowed_error(qubits, row)
    strings = [string for string, values in row.items() if values.any()]
    conserved = [
        p for p in "XZY" if all((len(s) - s.count("I") - s.count(p)) % 2 == 0 for s in strings)
    ]
    flips = [reference.build_hamiltonian(qubits, {p * qubits: 1}) for p in conserved]
    flips = flips[: 1 if qubits % 2 else 2]
    # Within the lowest levels, a sector's dimension is the trace of its projector.
    gaps = []
    for signs in itertools.product((1, -1), repeat=len(flips)):
        projected = vectors
        for sign, flip in zip(signs, flips, strict=True):
            projected = (projected + sign * (flip @ projected)) / 2
        dimensions = np.cumsum(np.sum(np.abs(projected) ** 2, axis=0))
        gaps.append(np.append(energies, np.inf)[np.searchsorted(dimensions, 1.5)] - energies[0])

    def check_state(state, energy):
        vector = state.to_dense()[0]
        weights = np.abs(vectors.conj().T @ vector) ** 2
        excitations = energies - energies[0]
        return (
            weights @ excitations <= allowed
            and abs(weights @ energies - energy) <= allowed / 10
            and weights[excitations > 1e8 * allowed].sum() <= 1e-8
            and all(abs(np.vdot(vector, flip @ vector)) > 1 - 1e-8 for flip in flips)
        )

    return Expected(energies[0], min(gaps), check_state)


def solve_free_fermions(qubits, row):
    """Solve a chain of XX and YY bonds in a Z field, by the Jordan-Wigner transformation."""
    matrix = np.diag(row.get("Z", np.zeros(qubits))) + np.diag(row["XX"], 1)
    modes = np.sort(np.linalg.svdvals(matrix + np.diag(row.get("YY", np.zeros(qubits - 1)), -1)))
    allowed = compute_allowed_error(qubits, row)

    def check_state(state, energy):
        parity = max(abs(state.expectation(letter * qubits)[0]) for letter in "XZ")
        return parity > 1 - 1e-8 and abs(measure_energy(state, row) - energy) <= allowed / 10

    return Expected(-modes.sum(), 2 * (modes[0] + modes[1]), check_state)


def apply_lieb_mattis_theorem(qubits, row):
    """An antiferromagnetic chain has a unique ground multiplet, of total spin 0 or 1/2."""

    def check_state(state, energy):
        squared_spin = sum(state.correlations(2 * letter).sum() for letter in "XYZ") / 4
        return abs(squared_spin - 0.75 * (qubits % 2)) <= 1e-5

    return Expected(None, np.inf, check_state)


def measure_energy(state, row):
    return sum(
        coefficient * state.expectation(string, sites=list(range(n, n + len(string))))[0]
        for string, coefficients in row.items()
        for n, coefficient in enumerate(coefficients)
    )


def draw_strings(rng, count):
    """Draw Pauli strings of range up to 5. Half of the sets conserve a flip."""
    letter, strings = rng.choice(list("XYZ")) if rng.rand() < 0.5 else None, set()
    while len(strings) < count:
        string = "".join(rng.choice(list("IXYZ"), rng.choice([1, 1, 2, 2, 3, 4, 5]))).strip("I")
        if string and not (letter and (len(string.replace("I", "").replace(letter, ""))) % 2):
            strings.add(string)
    return sorted(strings)


def draw_disorder(rng, size):
    """Draw positive couplings: powers of a uniform variable, or spread over up to 12 decades."""
    if rng.rand() < 0.6:
        return rng.uniform(size=(1, size)) ** rng.choice([1, 2, 3, 5])
    return 10 ** -rng.uniform(0, rng.choice([2, 4, 12]), (1, size))


def create_small_case(rng, qubits, terms):
    return Case(qubits, terms, diagonalize_exactly, force_dmrg=rng.rand() < 0.75)


def draw_pauli_strings(rng):
    terms = {string: rng.normal(size=1) for string in draw_strings(rng, rng.randint(2, 6))}
    return create_small_case(rng, rng.randint(6, 10), terms)


def draw_wide_couplings(rng):
    strings = draw_strings(rng, rng.randint(3, 6))
    terms = {s: rng.choice([-1, 1]) * 10 ** rng.uniform(-6, 6, 1) for s in strings}
    return create_small_case(rng, rng.randint(6, 10), terms)


def draw_disordered_strings(rng):
    qubits, strings = rng.randint(6, 10), draw_strings(rng, rng.randint(2, 5))
    sizes = {string: qubits - len(string) + 1 for string in strings}
    terms = {s: rng.choice([-1, 1], size) * draw_disorder(rng, size) for s, size in sizes.items()}
    return create_small_case(rng, qubits, terms)


def draw_scan(rng):
    """Scan one coupling of random strings, linearly or over 12 decades."""
    first, *others = rng.permutation(draw_strings(rng, rng.randint(3, 5))).tolist()
    scan = np.linspace(*rng.normal(size=2), 16) if rng.rand() < 0.7 else np.logspace(-6, 6, 16)
    terms = {first: scan} | {string: np.full(16, rng.normal()) for string in others}
    return create_small_case(rng, rng.randint(5, 8), terms)


def draw_level_crossings(rng):
    """Scan through steps of the magnetisation, or through oscillations of the parity."""
    ones, fields = np.ones(16), np.linspace(*np.sort(rng.uniform(0.01, 3, 2)), 16)
    terms = {"XX": ones, "YY": rng.choice([1, rng.rand()]) * ones, "ZZ": rng.normal() * ones}
    return create_small_case(rng, rng.randint(5, 9), terms | {"Z": fields})


def draw_disordered_fermions(rng):
    qubits, kind = rng.randint(14, 41), rng.choice(["XX", "Ising", "XY", "XX in a field"])
    terms = {"XX": rng.choice([-1, 1], qubits - 1) * draw_disorder(rng, qubits - 1)}
    if kind != "Ising":
        terms["YY"] = draw_disorder(rng, qubits - 1) if kind == "XY" else terms["XX"]
    if kind in ("Ising", "XX in a field"):
        terms["Z"] = rng.choice([-1, 1], qubits) * draw_disorder(rng, qubits)
    return Case(qubits, terms, solve_free_fermions)


def draw_fermion_scan(rng):
    """Scan a clean chain: over a range of the Ising field, or through a few level crossings."""
    count, ratio = (20, 0) if rng.rand() < 0.5 else (2, rng.choice([1, rng.rand()]))
    fields = np.linspace(*rng.uniform(0.05, 2.2, 2), count)
    terms = {"XX": np.ones(count), "YY": np.full(count, ratio), "Z": fields}
    return Case(rng.randint(14, 25), terms, solve_free_fermions)


def draw_antiferromagnet(rng):
    qubits = rng.randint(8, 33)
    terms = dict.fromkeys(["XX", "YY", "ZZ"], draw_disorder(rng, qubits - 1))
    return Case(qubits, terms, apply_lieb_mattis_theorem, force_dmrg=rng.rand() < 0.5)


FAMILIES = [
    draw_pauli_strings,
    draw_wide_couplings,
    draw_disordered_strings,
    draw_scan,
    draw_disordered_fermions,
    draw_pauli_strings,
    draw_level_crossings,
    draw_disordered_strings,
    draw_fermion_scan,
    draw_antiferromagnet,
]


def draw_case(seed):
    return FAMILIES[seed % len(FAMILIES)](np.random.RandomState(seed))


def check_case(case):
    """Return one of `OUTCOMES`, and a description of what failed."""
    rows = [case.get_row(index) for index in range(len(case))]
    expected = [case.oracle(case.qubits, row) for row in rows]
    allowed = [compute_allowed_error(case.qubits, row) for row in rows]
    try:
        data = case.solve()
    except tnr.DegeneracyError as error:
        is_true = any(e.sector_gap <= limit for e, limit in zip(expected, allowed, strict=True))
        return DEGENERATE if is_true else ERROR, str(error)
    except tnr.ConvergenceError as error:
        return ERROR, str(error)
    for index, (exact, limit) in enumerate(zip(expected, allowed, strict=True)):
        energy, estimate = data.energies[index], data.energy_errors[index]
        error = 0 if exact.energy is None else abs(energy - exact.energy)
        if error > min(limit, 10 * estimate):
            return (
                WRONG,
                f"row {index}: error {error:.1e}, estimate {estimate:.1e}, limit {limit:.1e}",
            )
        if not exact.check_state(data[[index]], energy):
            return WRONG, f"row {index}: the state differs"
    return RIGHT, ""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, help="the number of cases")
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    counts, seconds = collections.Counter(dict.fromkeys(OUTCOMES, 0)), collections.Counter()
    for seed in range(arguments.first_seed, arguments.first_seed + arguments.count):
        start, family = time.process_time(), FAMILIES[seed % len(FAMILIES)].__name__
        outcome, description = check_case(draw_case(seed))
        counts[outcome] += 1
        seconds[family] += time.process_time() - start
        if outcome in (ERROR, WRONG):
            print(f"seed {seed}, {family}: {outcome}: {description}", flush=True)
    print(dict(counts), "\nCPU seconds:", {name: round(s) for name, s in seconds.items()})
    return int(counts[ERROR] + counts[WRONG] > 0)


if __name__ == "__main__":
    raise SystemExit(main())
