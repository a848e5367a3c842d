"""Slow, plain answers that share no code with the package. Qubit 0 is the highest bit."""

import functools
import itertools
import re

import numpy as np
import quimb.tensor as qtn
from scipy import linalg, sparse
from scipy.sparse.linalg import eigsh

PAULI = {
    "I": np.eye(2),
    "X": np.array([[0.0, 1], [1, 0]]),
    "Y": np.array([[0, -1j], [1j, 0]]),
    "Z": np.array([[1.0, 0], [0, -1]]),
}
HADAMARD = (PAULI["X"] + PAULI["Z"]) / np.sqrt(2)
CNOT = linalg.block_diag(PAULI["I"], PAULI["X"])
CZ = linalg.block_diag(PAULI["I"], PAULI["Z"])
SWAP = np.eye(4)[[0, 2, 1, 3]]

_REAL_GROUPS = ["YI XY ZY", "IY YX YZ"]
_GROUPS = {
    1: ["Y"],
    3: ["X Y Z"],
    6: _REAL_GROUPS,
    15: [*_REAL_GROUPS, "XI ZX ZZ", "ZI XX XZ", "IX IZ YY"],
}


def build_kronecker_product(*matrices):
    return functools.reduce(np.kron, matrices)


def build_pauli_matrix(string):
    return build_kronecker_product(*(PAULI[letter] for letter in string))


def compute_infidelity(a, b):
    return np.abs(1 - np.abs(np.sum(np.conj(a) * b, axis=-1)) ** 2)


def build_rotation(a, b, c):
    first, second, third = (
        np.cos(angle / 2) * PAULI["I"] - 1j * np.sin(angle / 2) * PAULI[axis]
        for angle, axis in zip((a, b, c), "ZYZ", strict=True)
    )
    return third @ second @ first


def list_reuploading_gates(theta, x, entangler="chain"):
    """List the paper's circuit as (matrix, qubits)."""
    qubits, gates = theta.shape[1], []
    for layer in theta:
        for n, angles in enumerate(layer):
            gates += [(build_rotation(x, x, x), (n,)), (build_rotation(*angles), (n,))]
        gates += [(CZ if entangler == "cz" else CNOT, (n, n + 1)) for n in range(qubits - 1)]
        if entangler == "ring" and qubits > 1:
            gates.append((CNOT, (qubits - 1, 0)))
    return gates


def list_staircase_gates(params, standard):
    """List a staircase at noise standardised to [-1, 1], one number for each dimension."""
    standard = np.atleast_1d(standard)
    orders = sorted(
        itertools.product(range(len(params)), repeat=len(standard)),
        key=lambda order: (sum(order), [-k for k in order]),
    )
    angles = params[0] + 0.3 * sum(
        np.prod(np.cos(np.multiply(order, np.arccos(standard)))) * term
        for order, term in zip(orders[1:], params[1:], strict=False)
    )
    gates = []
    for layer, pair in np.ndindex(angles.shape[:2]):
        values = iter(angles[layer, pair])
        factors = [
            linalg.expm(
                -1j * sum(next(values) * build_pauli_matrix(string) for string in group.split())
            )
            for group in _GROUPS[angles.shape[2]]
        ]
        matrix = functools.reduce(np.matmul, factors)
        gates.append((matrix, (pair,) if len(matrix) == 2 else (pair, pair + 1)))
    return gates


def parse_qasm_gates(text):
    gates = []
    for line in text.splitlines()[3:]:
        qubits = tuple(map(int, re.findall(r"q\[(\d+)\]", line)))
        if line.startswith("cx "):
            gates.append((CNOT, qubits))
        else:
            theta, phi, lam = map(float, re.match(r"u3\((.*)\)", line)[1].split(","))
            gates.append((build_rotation(lam, theta, phi), qubits))
    return gates


def simulate_statevector(gates, qubits, start=None):
    state = (np.eye(1, 2**qubits) if start is None else start).reshape([2] * qubits)
    for matrix, where in gates:
        front = np.moveaxis(state, where, range(len(where)))
        moved = (matrix @ front.reshape(len(matrix), -1)).reshape(state.shape)
        state = np.moveaxis(moved, range(len(where)), where)
    return state.ravel()


def simulate_mps(gates, qubits):
    """Run the gates through quimb's MPS simulator, which swaps distant qubits together."""
    circuit = qtn.CircuitMPS(qubits, cutoff=1e-24, gate_opts={"cutoff_mode": "rsum2"})
    for matrix, where in gates:
        circuit.apply_gate_raw(matrix.astype(complex), where)
    return circuit.psi


def to_normalized_vector(state):
    """Return the normalised amplitudes of a quimb MPS."""
    amplitudes = np.asarray(state.to_dense()).ravel()
    return amplitudes / np.linalg.norm(amplitudes)


def draw_random_vectors(count, qubits, seed, real=False):
    parts = np.random.RandomState(seed).standard_normal((count, 2**qubits, 2))
    vectors = parts[..., 0] if real else parts @ [1, 1j]
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def draw_random_mps(qubits, bond, seed, real=False):
    return qtn.MPS_rand_state(qubits, bond, seed=seed, dtype="float64" if real else "complex128")


def randomize_gauge(state, seed, scale=1.0):
    """Return the same ray in a random complex gauge, phase and axis order, each tensor scaled."""
    random, state = np.random.RandomState(seed), state.copy()
    state.apply_to_arrays(lambda array: array * scale * np.exp(2j * np.pi * random.rand()))
    for n in range(state.L - 1):
        bond, size = state.bond(n, n + 1), state.bond_size(n, n + 1)
        unitary = np.linalg.qr(random.standard_normal((size, size, 2)) @ [1, 1j])[0]
        gauge = unitary * random.uniform(0.5, 2, size)
        state[n].gate_(gauge, bond)
        state[n + 1].gate_(np.linalg.inv(gauge).T, bond)
    for tensor in state:
        tensor.transpose_(*(tensor.inds[k] for k in random.permutation(tensor.ndim)))
    return state


def build_sparse_pauli(letters, sites, qubits):
    """Return a sparse product of Pauli matrices on the given sites."""
    chosen = dict(zip(sites, letters, strict=True))
    factors = [sparse.csr_array(PAULI[chosen.get(n, "I")]) for n in range(qubits)]
    return functools.reduce(lambda a, b: sparse.kron(a, b, format="csr"), factors)


@functools.cache
def _list_translated_strings(string, qubits):
    starts = range(qubits - len(string) + 1)
    return [build_sparse_pauli(string, range(n, n + len(string)), qubits) for n in starts]


def build_hamiltonian(qubits, terms):
    """Sum each Pauli string along the chain, with one coefficient or one for each place."""
    total = sum(
        factor * run
        for string, factors in terms.items()
        for runs in [_list_translated_strings(string, qubits)]
        for factor, run in zip(np.broadcast_to(factors, len(runs)), runs, strict=True)
    )
    return total if total.imag.count_nonzero() else total.real


def compute_ground_state(qubits, terms, sector=None):
    """Return the lowest energy and its vector, among those with given eigenvalues of flips."""
    matrix = build_hamiltonian(qubits, terms)
    push = 2 * abs(matrix).sum(1).max()
    for letter, sign in (sector or {}).items():
        matrix = matrix + build_hamiltonian(
            qubits, {"I" * qubits: push, letter * qubits: -push * sign}
        )
    if qubits <= 8:
        energies, vectors = linalg.eigh(matrix.toarray(), subset_by_index=[0, 0])
    else:
        energies, vectors = eigsh(
            matrix, 1, which="SA", v0=draw_random_vectors(1, qubits, 0, True)[0]
        )
    return energies[0], vectors[:, 0]


def compute_ising_energy(qubits, field):
    """Return the exact energy of the open Ising chain, by free fermions."""
    return -linalg.svdvals(np.diag(np.broadcast_to(field, qubits)) + np.eye(qubits, k=1)).sum()


def compute_expectation(vectors, operator):
    return np.sum(vectors.conj() * (operator @ vectors.T).T, axis=1)


def compute_entropy(vectors, cut):
    weights = np.linalg.svd(vectors.reshape(len(vectors), 2**cut, -1), compute_uv=False) ** 2
    return -np.sum(weights * np.log2(np.maximum(weights, 1e-300)), axis=1)


def compute_swap_test_probability(a, b):
    """Simulate the SWAP-test circuit, and return the chance that its ancilla reads 0."""
    qubits = len(a).bit_length() - 1
    fredkin = linalg.block_diag(np.eye(4), SWAP)
    swaps = [(fredkin, (0, 1 + n, 1 + qubits + n)) for n in range(qubits)]
    gates = [(HADAMARD, (0,)), *swaps, (HADAMARD, (0,))]
    final = simulate_statevector(gates, 2 * qubits + 1, build_kronecker_product([1, 0], a, b))
    return np.sum(np.abs(final[: len(final) // 2]) ** 2)
