import functools
import itertools
import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest
import quimb.tensor as qtn
import reference as ref
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from random_generators import build_random_generator

import tnreupload as tnr
from tnreupload import _memory
from tnreupload.states import overlaps

KINDS = ["dense", "mps", "family", "real", "complex", "ring", "joined"]


@functools.cache
def build_ensemble(kind, qubits):
    """Return states in the representation `kind`, and their amplitudes."""
    if kind == "dense":
        vectors = ref.draw_random_vectors(3, qubits, 0)
        return tnr.Ensemble.from_dense(vectors), vectors
    if kind == "mps":
        states = [ref.draw_random_mps(qubits, bond, bond) for bond in (2, 11, 3, 9)]
        return tnr.Ensemble.from_mps(states), np.array(
            [ref.to_normalized_vector(state) for state in states]
        )
    if kind == "family":
        terms = {"ZZ": -1, "X": "-g", "Y": 0.4, "Z": -0.3}
        data = tnr.datasets.ground_states(qubits, terms, {"g": np.linspace(1.4, 1.5, 7)})
        return data, np.array([ref.to_normalized_vector(state) for state in data])
    if kind == "joined":
        (a, u), (b, v) = build_ensemble("real", qubits), build_ensemble("mps", qubits)
        return (a + b)[[4, 0, 3, 1]], np.vstack([u, v])[[4, 0, 3, 1]]
    generator, gates = build_random_generator(kind, qubits, 1 if kind == "ring" else 2)
    xs = [0.5, -0.3, 0.1]
    return generator.states(xs), np.array([ref.simulate_statevector(gates(x), qubits) for x in xs])


def build_product_states(angles):
    """Return one state for each row, with qubit n at cos(a_n)|0> + sin(a_n)|1>."""
    rows = np.stack([np.cos(angles), np.sin(angles)], axis=-1)
    return tnr.Ensemble.from_mps([qtn.MPS_product_state(list(row)) for row in rows])


def build_rotation_generator(qubits, width):
    """Return a generator that puts every qubit at the angle x / 2, with no entanglement."""
    params = np.zeros((2, 1, qubits - 1, 6))
    params[1, 0, :, 3] = params[1, 0, 0, 0] = width / 0.6
    return tnr.Generator(tnr.Staircase(), params, tnr.Uniform(-width, width))


@pytest.fixture
def pair_counts(monkeypatch):
    """Record the number of pairs in each exact contraction."""
    counts, contract_all_pairs = [], overlaps.contract_all_pairs

    def record_call(a, b, *arguments):
        counts.append(len(a) * len(b))
        return contract_all_pairs(a, b, *arguments)

    monkeypatch.setattr(overlaps, "contract_all_pairs", record_call)
    return counts


@pytest.mark.parametrize("qubits", [4, 16])
@pytest.mark.parametrize(("first", "second"), list(itertools.product(KINDS, repeat=2)))
def test_every_pair_of_representations_matches_statevectors(first, second, qubits):
    (a, u), (b, v) = build_ensemble(first, qubits), build_ensemble(second, qubits)
    expected = u.conj() @ v.T
    assert_allclose(tnr.overlaps(a, b), expected, atol=1e-10)
    assert_allclose(tnr.log_overlaps(a, b), np.log(np.abs(expected)), atol=1e-8)


@pytest.mark.parametrize("kind", ["complex", "ring"])
def test_low_rank_circuits_match_statevectors(kind, pair_counts):
    generator, _ = build_random_generator(kind, 13, 1, scale=0.3)
    a, b = (generator.states(np.linspace(low, 0.2, 200)) for low in (0, 0.1))
    u, v = a.to_dense(), b.to_dense()
    data, w = build_ensemble("mps", 13)
    assert_allclose(tnr.overlaps(a, b), u.conj() @ v.T, atol=1e-9, rtol=0)
    assert sum(pair_counts) < 200 * 200 / 8
    assert_allclose(tnr.overlaps(a, data), u.conj() @ w.T, atol=1e-9, rtol=0)
    assert_allclose(tnr.overlaps(data, b), w.conj() @ v.T, atol=1e-9, rtol=0)


@pytest.mark.parametrize("flat", [False, True])
def test_low_rank_in_two_noise_dimensions(flat):
    params = 0.1 * np.random.RandomState(0).standard_normal((6, 1, 3, 15))
    xs = tnr.Uniform([-0.5, 0], [0.5, 0 if flat else 1]).quantiles(1500)
    states = tnr.Generator(tnr.Staircase(), params, tnr.Uniform(-1, 1, dims=2)).states(xs)
    data, vectors = build_ensemble("dense", 4)
    assert_allclose(
        tnr.overlaps(data, states), vectors.conj() @ states.to_dense().T, atol=1e-9, rtol=0
    )


def test_low_rank_is_found_in_imported_states(pair_counts):
    angles = np.linspace(0.3, 0.4, 200)
    phases = np.exp(1j * np.arange(200))
    states = build_product_states(np.tile(angles[:, None], 20))
    states = tnr.Ensemble.from_mps([state * p for state, p in zip(states, phases, strict=True)])
    expected = np.cos(angles[:, None] - angles) ** 20 * np.outer(phases.conj(), phases)
    assert_allclose(tnr.overlaps(states, states), expected, atol=1e-9, rtol=0)
    assert_allclose(tnr.overlaps(states[:120], states[90:]), expected[:120, 90:], atol=1e-9, rtol=0)
    assert sum(pair_counts) < 200 * 200 / 8


@pytest.mark.parametrize(("qubits", "width"), [(400, 3), (200, 0.5), (50, 20)])
def test_interpolation_resolves_narrow_peak_between_nodes(qubits, width):
    xs = np.linspace(-width, width, 301)
    target = build_product_states(np.full((1, qubits), xs[172] / 2))
    actual = tnr.overlaps(target, build_rotation_generator(qubits, width).states(xs))[0]
    assert_allclose(actual, np.cos((xs - xs[172]) / 2) ** qubits, atol=1e-9, rtol=0)


def test_log_overlaps_are_accurate_where_overlaps_underflow():
    zero, plus = (build_product_states(np.full((1, 3000), angle)) for angle in (0, np.pi / 4))
    circuit = build_rotation_generator(3000, 2).states([np.pi / 2])
    for a, b in (zero, plus), (zero, circuit), (circuit, zero):
        assert tnr.log_overlaps(a, b) == pytest.approx(-1500 * np.log(2), abs=1e-9)


def test_log_overlaps_keep_their_precision_among_large_ones():
    xs = np.r_[0, np.linspace(-1, 1, 99), 0]
    logs = tnr.log_overlaps(
        build_rotation_generator(200, 1).states(xs), build_product_states(np.full((1, 200), 0.1))
    )
    assert_allclose(logs[:, 0], 200 * np.log(np.cos(xs / 2 - 0.1)), atol=1e-9, rtol=0)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("qubits", [2, 30])
def test_orthogonal_states_give_exact_zero(qubits):
    one = tnr.Ensemble.from_mps([qtn.MPS_computational_state("01" * (qubits // 2))])
    zero = build_product_states(np.zeros((1, qubits)))
    for other in zero, build_random_generator("ring", qubits, 2, scale=0)[0].states([0]):
        assert tnr.overlaps(one, other) == 0
        assert tnr.log_overlaps(one, other) == -np.inf


@given(st.integers(0, 10**6), st.sampled_from([2, 5, 15]), st.sampled_from([1e-30, 1, 1e30]))
def test_gauge_norm_phase_and_axis_order_do_not_change_results(seed, qubits, scale):
    states = [ref.draw_random_mps(qubits, 3, seed + k) for k in range(3)]
    vectors = np.array([ref.to_normalized_vector(state) for state in states])
    regauged = tnr.Ensemble.from_mps([ref.randomize_gauge(state, seed, scale) for state in states])
    assert_allclose(
        np.abs(tnr.overlaps(regauged, states)), np.abs(vectors.conj() @ vectors.T), atol=1e-12
    )
    assert_allclose(regauged.entropy(1), ref.compute_entropy(vectors, 1), atol=1e-10)


def check_overlaps():
    (a, u), (b, v) = build_ensemble("complex", 16), build_ensemble("mps", 16)
    assert_allclose(tnr.overlaps(a, b), u.conj() @ v.T, atol=1e-12)


@pytest.mark.parametrize("enable_x64", [False, True])
def test_jax_contraction_has_double_precision_under_either_setting_in_a_thread(enable_x64):
    generator, list_gates = build_random_generator("real", 4, 1)
    data, vectors = build_ensemble("dense", 4)
    expected = -np.log(np.abs(vectors.conj() @ ref.simulate_statevector(list_gates(0.5), 4))).sum()

    def compute_loss():
        with jax.enable_x64(enable_x64):
            value, _ = tnr.TransportLoss(generator, data, [0.5]).value_and_grad(np.ones((1, 3)))
            return value, jax.config.jax_enable_x64

    with ThreadPoolExecutor(1) as pool:
        for value, setting in compute_loss(), pool.submit(compute_loss).result():
            assert value == pytest.approx(expected, abs=1e-12)
            assert setting == enable_x64


def test_overlaps_work_in_daemon_process():
    context = multiprocessing.get_context("spawn")
    process = context.Process(target=check_overlaps, daemon=True)
    process.start()
    process.join(120)
    assert process.exitcode == 0


def test_different_qubit_counts_are_rejected():
    with pytest.raises(ValueError, match="`a` has 1 qubits but `b` has 2"):
        tnr.overlaps([[1, 0]], [[1, 0, 0, 0]])


@pytest.mark.parametrize("function", ["overlaps", "log_overlaps"])
def test_matrix_above_memory_limit_is_rejected_before_contraction(
    function, monkeypatch, pair_counts
):
    monkeypatch.setattr(_memory, "get_available_memory", lambda: 2**27)
    states = tnr.Ensemble.from_dense(np.ones((5000, 2)))
    batch = states.parts[0][1]
    with pytest.raises(tnr.LimitError, match="5000 x 5000 overlaps"):
        getattr(tnr, function)(states, states)
    with pytest.raises(tnr.LimitError, match="5000 x 5000 overlaps"):
        getattr(overlaps, f"compute_{function[:-1]}_matrix")(batch, batch, 1e-9)
    assert not pair_counts
