"""Both contraction engines, on NumPy and JAX, against a gate-by-gate simulator."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reference as ref
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import ortho_group, unitary_group

from tnreupload.contraction import column_engine, engine_selection, mpo, mps, statevector_engine
from tnreupload.contraction.gate_grid import GateGrid

ENGINES = [column_engine, statevector_engine]
LAYOUTS = [(0,), (0, 1, 2), (0, 0), (0, 1, 0, 1), (1, 0, 2, 1), (0, 1, 2) * 4]


def draw_gate_grid(qubits, rows, is_complex=False, lead=False, seed=0):
    shape = (2, len(rows), qubits - 1 + lead)
    group = unitary_group if is_complex else ortho_group
    gates = group.rvs(4, np.prod(shape), random_state=seed).reshape(*shape, 4, 4)
    if lead:
        gates[:, :, 0] = np.kron(np.eye(2), group.rvs(2, random_state=seed))
    return GateGrid(gates, lead=lead, slot_rows=rows)


def simulate_gate_grid(grid):
    """Apply the gates in the order that `GateGrid` documents."""
    wire_count = grid.gates.shape[2] + 1
    order = sorted(
        (pair + row, slot, pair)
        for slot, row in enumerate(grid.slot_rows)
        for pair in range(wire_count - 1)
    )
    circuits = [[(gates[slot, n], (n, n + 1)) for _, slot, n in order] for gates in grid.gates]
    states = np.array([ref.simulate_statevector(circuit, wire_count) for circuit in circuits])
    return states[:, : 2**grid.qubits]


def build_bras(engine, vectors):
    if engine is statevector_engine:
        return vectors.conj()
    sites = mps.from_vectors(vectors.conj())
    return mps.pad_sites(sites, mps.get_max_bond(sites))


def check_engine(engine, grid, real_targets):
    expected, qubits = simulate_gate_grid(grid), grid.qubits
    assert_allclose(mps.to_vectors(engine.to_mps(grid))[..., 0], expected, atol=1e-12)

    targets = ref.draw_random_vectors(2, qubits, 1, real_targets)
    bras, overlaps = build_bras(engine, targets), expected @ targets.conj().T
    assert_allclose(engine.compute_overlaps(grid, bras).to_array()[..., 0], overlaps, atol=1e-12)
    paired = engine.compute_overlaps(grid, bras, paired=True).to_array()
    assert_allclose(paired[:, 0, 0], np.diag(overlaps), atol=1e-12)

    states, terms = engine.build_states(grid), {"XY": 0.7, "Z": -0.3}
    assert_allclose(
        engine.compute_expectation(states, mpo.build_pauli_sum(qubits, terms.items())),
        ref.compute_expectation(expected, ref.build_hamiltonian(qubits, terms)),
        atol=1e-12,
    )
    for cut in range(qubits + 1):
        actual = engine.compute_entropy(states, cut)
        assert_allclose(actual, ref.compute_entropy(expected, cut), atol=1e-10)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("rows", LAYOUTS)
@pytest.mark.parametrize(("qubits", "is_complex"), [(2, True), (7, False), (6, True)])
def test_engine_matches_simulator(engine, rows, qubits, is_complex):
    check_engine(engine, draw_gate_grid(qubits, rows, is_complex), real_targets=qubits == 6)


@given(st.lists(st.integers(0, 3), min_size=1, max_size=7), st.integers(2, 6), st.integers(0, 7))
def test_engines_match_simulator_on_random_layouts(labels, qubits, flags):
    rows = tuple(np.unique(labels, return_inverse=True)[1].tolist())
    grid = draw_gate_grid(qubits, rows, is_complex=bool(flags & 1), lead=bool(flags & 2))
    for engine in ENGINES:
        check_engine(engine, grid, real_targets=bool(flags & 4))


@pytest.mark.parametrize(
    ("engine", "options"),
    [(statevector_engine, {}), (column_engine, {}), (column_engine, {"reverse_mode_only": True})],
)
@pytest.mark.parametrize(
    ("rows", "is_complex"), [((0, 1, 0, 1), False), ((0, 1, 2, 3, 4) * 2, True)]
)
def test_overlap_gradient_matches_finite_differences(engine, options, rows, is_complex):
    grid = draw_gate_grid(6, rows, is_complex)
    direction = draw_gate_grid(6, rows, is_complex, seed=1).gates
    targets = ref.draw_random_vectors(2, 6, 2, real=not is_complex)
    bras = build_bras(engine, targets)

    def compute_loss(step):
        moved = grid.with_gates(grid.gates + step * direction)
        overlaps = engine.compute_overlaps(moved, jnp.asarray(bras), **options)
        return jnp.abs(overlaps.to_array()[..., 0]).sum()

    def simulate_loss(step):
        states = simulate_gate_grid(grid.with_gates(grid.gates + step * direction))
        return np.abs(states @ targets.conj().T).sum()

    with jax.enable_x64(True):
        value, slope = map(float, jax.jit(jax.value_and_grad(compute_loss))(0.0))
    assert value == pytest.approx(simulate_loss(0), abs=1e-12)
    assert slope == pytest.approx((simulate_loss(1e-6) - simulate_loss(-1e-6)) / 2e-6, rel=1e-6)


def build_template(qubits, rows):
    return GateGrid(np.broadcast_to(np.eye(4), (1, len(rows), qubits - 1, 4, 4)), slot_rows=rows)


def test_repeated_ladder_keeps_bond_dimension_and_costs_less_than_staircase():
    ladder, staircase = build_template(40, (0, 1, 2) * 4), build_template(40, tuple(range(12)))
    assert mps.get_max_bond(column_engine.to_mps(ladder)) == ladder.bond_dimension == 8
    single, repeated, deep = (
        column_engine.estimate_cost(grid).work
        for grid in (build_template(40, (0, 1, 2)), ladder, staircase)
    )
    assert single < repeated < 4 * single < deep


@pytest.mark.parametrize(
    ("qubits", "rows", "expected"),
    [
        (4, (0,), statevector_engine),
        (10, tuple(range(20)), statevector_engine),
        (20, (0, 1, 2), column_engine),
        (20, (0, 1) * 10, column_engine),
    ],
)
def test_cheaper_engine_is_selected(qubits, rows, expected):
    assert engine_selection.select_engine(build_template(qubits, rows)) is expected


def test_mps_overlaps_use_statevectors_only_if_conversions_are_shared():
    select = engine_selection.select_mps_contraction_method
    assert select(14, (8, 8), (200, 200)).is_dense
    assert not select(14, (8, 8), (1, 1)).is_dense
    assert not select(2000, (8, 8), (200, 200)).is_dense


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"slot_rows": (0, 2)}, "every row"),
        ({"slot_rows": (0, 0), "ring": True}, "requires a staircase"),
        ({"slot_rows": (0, 1, 0)}, "3 entries"),
    ],
)
def test_invalid_slot_rows_are_rejected(options, message):
    with pytest.raises(ValueError, match=message):
        column_engine.to_mps(GateGrid(np.zeros((1, 2, 3, 4, 4)), **options))
