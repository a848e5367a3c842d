"""A quick subset of the differential test, and proof that its checks can fail."""

import differential
import pytest

import tnreupload as tnr


# Case 554 has many couplings near the tolerance. In case 754 the tree renormalisation misses the
# ground state's charge sector.
@pytest.mark.parametrize("seed", [*range(50), 554, 754])
def test_random_hamiltonian_matches_its_oracle(seed):
    outcome, description = differential.check_case(differential.draw_case(seed))
    assert outcome in (differential.RIGHT, differential.DEGENERATE), description


@pytest.mark.parametrize("seed", [0, 4, 9], ids=["exact", "free fermions", "total spin"])
def test_oracle_rejects_another_state_with_the_correct_energy(seed, monkeypatch):
    case = differential.draw_case(seed)
    solved = case.solve()
    other = tnr.datasets.tfim(case.qubits, 1.5)
    other.energies, other.energy_errors = solved.energies, solved.energy_errors
    monkeypatch.setattr(case, "solve", lambda: other)
    assert differential.check_case(case) == (differential.WRONG, "row 0: the state differs")
