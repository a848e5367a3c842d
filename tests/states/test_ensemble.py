import functools
import time

import numpy as np
import pytest
import quimb.tensor as qtn
import reference as ref
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from random_generators import build_random_generator

import tnreupload as tnr
from tnreupload.states import compression

N = 8
KINDS = ["dense", "mps", "family", "few of a family", "circuit", "many of a circuit", "ring"]


@functools.cache
def build_ensemble(kind):
    if kind == "dense":
        return tnr.Ensemble.from_dense(ref.draw_random_vectors(3, N, 0))
    if kind == "mps":
        return tnr.Ensemble.from_mps([ref.draw_random_mps(N, bond, bond) for bond in (2, 11, 3)])
    if kind == "family":
        terms = {"ZZ": -1, "X": "-g", "Y": 0.4, "XZ": 0.2, "Z": -0.3}
        return tnr.datasets.ground_states(N, terms, {"g": np.linspace(1.2, 1.5, 90)})
    if kind == "few of a family":
        return build_ensemble("family")[[50, 3]]
    if kind == "many of a circuit":
        return build_random_generator("complex", N, 1, scale=0.5)[0].states(
            np.linspace(-0.3, 0.3, 100)
        )
    return build_random_generator("ring" if kind == "ring" else "complex", N, 1)[0].states(
        [0.4, -0.2]
    )


def contract_arrays(arrays):
    states = []
    for tensors in arrays:
        rows = np.eye(1, tensors.shape[1])
        for tensor in tensors:
            rows = np.tensordot(rows, tensor, 1).reshape(-1, tensor.shape[2])
        states.append(rows[:, 0])
    return np.array(states)


@pytest.mark.parametrize("kind", KINDS)
def test_observables_equal_dense_ones(kind):
    data = build_ensemble(kind)
    vectors = data.to_dense()
    check = functools.partial(assert_allclose, atol=1e-9, rtol=0)

    def compute_exact(letters, sites):
        return ref.compute_expectation(vectors, ref.build_sparse_pauli(letters, sites, N))

    for string in "Y", "ZZ", "XIY", "YYY", "XYZIZYXZ":
        mean = ref.build_hamiltonian(N, {string: 1 / (N - len(string) + 1)})
        check(data.expectation(string), ref.compute_expectation(vectors, mean))
    check(data.expectation("XY", sites=[5, 1]), compute_exact("XY", [5, 1]))
    check(data.expectation("Z", sites=-1), compute_exact("Z", [N - 1]))
    check(
        data.expectation("X", sites=[0, 3]), (compute_exact("X", [0]) + compute_exact("X", [3])) / 2
    )
    operator = qtn.MPO_rand(N, 3, dtype="complex128", seed=0)
    check(
        data.expectation(operator),
        ref.compute_expectation(vectors, np.asarray(operator.to_dense())),
    )
    for pair in "ZZ", "XY":
        actual = data.correlations(pair)
        for i, j in np.ndindex(N, N):
            check(actual[:, i, j], compute_exact(pair, [i, j]) if i != j else float(pair == "ZZ"))
    for cut in range(N + 1):
        check(data.entropy(cut), ref.compute_entropy(vectors, cut))


def test_one_qubit():
    vectors = ref.draw_random_vectors(3, 1, 0)
    data = tnr.Ensemble.from_mps(tnr.Ensemble.from_dense(vectors))
    assert_allclose(data.to_dense(), vectors)
    assert_allclose(data.expectation("Y"), ref.compute_expectation(vectors, ref.PAULI["Y"]))
    assert data.correlations().tolist() == [[[1]]] * 3
    assert not data.entropy().any()
    assert ref.compute_infidelity(contract_arrays(data.to_arrays()), vectors).max() < 1e-12


@pytest.mark.parametrize("index", [slice(None, None, -2), [7, 0, 7, -1], np.arange(10) % 3 == 0])
def test_states_labels_and_energies_stay_aligned(index):
    members = [build_ensemble(kind) for kind in ("few of a family", "mps", "circuit", "dense")]
    joined = tnr.Ensemble.concatenate(members)
    selected, missing = joined[index], np.full(8, np.nan)
    vectors = np.vstack([member.to_dense() for member in members])[index]
    assert_allclose(selected.to_dense(), vectors, atol=1e-10)
    assert_allclose([np.ravel(state.to_dense()) for state in selected], vectors, atol=1e-10)
    assert_allclose(selected.labels["g"], np.r_[members[0].labels["g"], missing][index])
    assert_allclose(selected.energies, np.r_[members[0].energies, missing][index])


@pytest.mark.parametrize("qubits", [100, 20_000])
def test_to_dense_of_many_qubits_is_rejected_quickly(qubits):
    states = tnr.Generator(tnr.Staircase(), np.zeros((1, 1, qubits - 1, 6))).sample(10, seed=0)
    start = time.process_time()
    with pytest.raises(tnr.LimitError, match=f"{qubits} qubits"):
        states.to_dense()
    assert time.process_time() - start < 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda data: data.expectation("ZQ"), "`operator` .* got 'ZQ'"),
        (lambda data: data.expectation("Z" * 9), "only 8 qubits"),
        (lambda data: data.expectation("ZZ", sites=[1, 1]), "distinct"),
        (lambda data: data.expectation("ZZ", sites=[1]), "one site for each letter"),
        (lambda data: data.expectation("Z", sites=8), "from 0 to 7"),
        (lambda data: data.expectation(qtn.MPO_identity(3)), "acts on 3"),
        (lambda data: data.correlations("Z"), "`pair`"),
        (lambda data: data.entropy(9), "`cut` .* got 9"),
        (lambda data: data.measure(5, basis="z"), "`basis`"),
        (lambda data: data.measure(10**15), "fewer shots"),
        (lambda data: data[3], "no state 3"),
        (lambda data: data[3:], "one or more"),
        (lambda data: data + tnr.Ensemble.from_dense([1, 0]), "one size"),
    ],
)
def test_invalid_input_error_names_the_parameter(call, message):
    with pytest.raises((IndexError, ValueError), match=message):
        call(build_ensemble("dense"))


@pytest.mark.parametrize("kind", KINDS)
def test_arrays_rebuild_the_state(kind):
    data = build_ensemble(kind)[::-1][:5]
    assert (
        ref.compute_infidelity(
            contract_arrays(data.to_arrays(tolerance=1e-12)), data.to_dense()
        ).max()
        < 1e-11
    )
    assert ref.compute_infidelity(contract_arrays(data.to_arrays()), data.to_dense()).max() < 1e-9
    assert data.to_arrays(max_bond=3).shape == (len(data), N, 3, 2, 3)


@functools.cache
def build_symmetric_states():
    chains = [tnr.datasets.tfim(N, [0, 0.3, 1.4]), tnr.datasets.xxz(N, [0.5, 1])]
    cluster = build_random_generator("cz", N, 1, scale=0)[0].states([np.pi / 2])
    return [*chains[0], *chains[1], *cluster]


@given(st.integers(0, 10**6))
def test_arrays_depend_on_the_state_alone(seed):
    states = [
        ref.draw_random_mps(N, 3, seed),
        ref.draw_random_mps(N, 2, seed, real=True),
        *build_symmetric_states(),
    ]
    arrays = tnr.Ensemble.from_mps(states).to_arrays(max_bond=16)
    for state, expected in zip(states, arrays, strict=True):
        alone = tnr.Ensemble.from_mps([ref.randomize_gauge(state, seed, 1e30)])
        assert_allclose(alone.to_arrays(max_bond=16)[0], expected, atol=1e-6)


@pytest.mark.parametrize(("low", "high"), [(1.3, 1.5), (0.2, 0.4), (0.6, 0.8), (0.9, 1.1)])
def test_close_states_have_close_arrays(low, high):
    data = tnr.datasets.tfim(24, np.linspace(low, high, 101))
    arrays = data.to_arrays()
    assert np.abs(np.diff(arrays, axis=0)).max() < 0.03
    for array, state in zip(arrays[::13], data[::13], strict=True):
        first, *middle, last = array
        exported = qtn.MatrixProductState([first[0], *middle, last[..., 0]], shape="lpr")
        assert abs(exported.overlap(state)) ** 2 / exported.overlap(exported) >= 1 - 1e-9


def test_independent_runs_give_the_same_arrays():
    fields = np.linspace(1.3, 1.5, 200)
    arrays = tnr.datasets.tfim(20, fields).to_arrays(max_bond=20)
    assert np.abs(np.diff(arrays, axis=0)).max() < 0.03
    for index in 0, 90, 199:
        separate = tnr.datasets.tfim(20, fields[[index]]).to_arrays(max_bond=20)
        assert np.abs(separate[0] - arrays[index]).max() < 0.03


def test_state_of_low_rank_keeps_its_bond_dimension():
    assert tnr.Ensemble.from_mps(qtn.MPS_ghz_state(5)).to_arrays().shape == (1, 5, 2, 2, 2)


@functools.cache
def build_training_data(kind):
    if kind == "complex family":
        return build_ensemble("family")[::-3]
    data = tnr.datasets.tfim(N, np.linspace(1.0, 1.5, 20))[::-1]
    if kind == "random gauge":
        return tnr.Ensemble.from_mps(
            [ref.randomize_gauge(state, n) for n, state in enumerate(data)]
        )
    if kind == "phased vectors":
        return tnr.Ensemble.from_dense(data.to_dense() * np.exp(1j * np.arange(20))[:, None])
    if kind == "two phases":
        return (data + tnr.datasets.tfim(N, np.linspace(0.2, 0.4, 20)))[np.arange(40) * 7 % 40]
    if kind in ("real", "complex"):
        return build_random_generator(kind, N, 2, scale=0.5)[0].states(np.linspace(0, 0.5, 20))
    return data


@pytest.mark.parametrize("weight", [1e-3, 1e-6, 1e-10])
@pytest.mark.parametrize(
    "kind",
    ["family", "complex family", "random gauge", "phased vectors", "two phases", "real", "complex"],
)
def test_compression_stays_within_its_weight(kind, weight):
    data, real = build_training_data(kind), "complex" not in kind
    assert compression.is_real(data) == real
    separate, shared = (
        f(data, weight, real).to_vectors()
        for f in (compression.compress_separately, compression.compress_to_shared_basis)
    )
    assert np.isrealobj(separate) == np.isrealobj(shared) == real
    assert ref.compute_infidelity(separate, data.to_dense()).max() <= weight
    assert ref.compute_infidelity(shared, data.to_dense()).mean() <= weight
    assert (
        ref.compute_infidelity(
            compression.to_statevectors(data, real).to_vectors(), data.to_dense()
        ).max()
        < 1e-12
    )


def test_one_slightly_complex_state_makes_the_data_complex():
    vectors = ref.draw_random_vectors(3, N, 0, real=True) + 0j
    vectors[1, 5] += 1e-4j
    dense = tnr.Ensemble.from_dense(vectors)
    assert not compression.is_real(dense)
    assert not compression.is_real(tnr.Ensemble.from_mps(dense))


def test_unrelated_states_have_no_shared_basis():
    data = tnr.Ensemble.from_mps([ref.draw_random_mps(20, 2, seed) for seed in range(60)])
    assert compression.compress_to_shared_basis(data, 1e-6, False) is None
