"""The representations of a batch of states: MPS, statevectors, or a circuit with its inputs."""

import abc
import dataclasses
from collections.abc import Callable

import numpy as np
from jaxtyping import Float, Inexact, Int, Shaped

from .._threads import map_in_threads
from ..circuits.model import Model
from ..contraction import batching, column_engine, engine_selection, mps, statevector_engine
from ..contraction.backend import ScaledArray
from ..contraction.engine import TYPICAL_BOND_DIMENSION, ContractionCost
from ..contraction.gate_grid import GateGrid
from ..contraction.interpolation import ChebyshevGrid, refine_interpolation

type Index = slice | Int[np.ndarray, " state"]
type Rows = Shaped[np.ndarray, "state ..."]
type StateFunction = Callable[[StateBatch], Rows]

DEFAULT_TOLERANCE = 1e-9
"""The default bound on the absolute error of a reported overlap or observable."""

_DEFAULT_CUTOFF = 1e-22
"""A discarded weight per bond that changes amplitudes by much less than `DEFAULT_TOLERANCE`."""

_BOND_PADDING = 4
"""Padded bonds are multiples of this, so that similar targets share one compilation."""

_MAX_NODE_DISTANCE = 4
"""The squared Fubini-Study distance between adjacent nodes above which they hardly overlap."""


class StateBatch(abc.ABC):
    """Normalised states on the same qubits."""

    @abc.abstractmethod
    def __len__(self) -> int: ...

    @property
    @abc.abstractmethod
    def qubits(self) -> int: ...

    @property
    @abc.abstractmethod
    def is_dense(self) -> bool:
        """Whether the states are stored as statevectors, or are cheapest to evaluate as such."""

    @property
    @abc.abstractmethod
    def element_count(self) -> float:
        """The array elements that one more state occupies, once evaluated."""

    @property
    def mps_element_count(self) -> float:
        """The additional elements that `to_mps` allocates for each state."""
        return 0

    @property
    def contraction_count(self) -> int:
        """The number of contractions that the overlaps with one other state take."""
        return len(self)

    @property
    def environment_size(self) -> float:
        """The elements that an overlap's environment has for each bond index of the other MPS."""
        return self.to_mps().bond_dimension

    @property
    def basis_weights(self) -> Inexact[np.ndarray, "state basis"] | None:
        """The coefficients of the states in their shared basis, or `None` without one."""
        return None

    @abc.abstractmethod
    def select_states(self, index: Index) -> StateBatch: ...

    @abc.abstractmethod
    def to_vectors(self) -> Inexact[np.ndarray, "state amplitude"]: ...

    @abc.abstractmethod
    def to_mps(self) -> MPSStates:
        """Return the same states as MPS, exactly."""

    def contract_with_mps(self, bras: mps.Sites) -> ScaledArray:
        """Return <bra|state>, in the layout of `mps.compute_overlaps`."""
        return mps.compute_overlaps(bras, self.to_mps().sites)

    def expand_basis(self, rows: Inexact[np.ndarray, "basis column"]) -> Rows:
        """Map the rows of a function that is linear in the ket from basis states to states."""
        return rows

    def split_into_chunks(self, extra_element_count: float = 0) -> list[StateBatch]:
        """Split into batches of bounded memory, if each state needs `extra_element_count` more."""
        chunks = batching.split_into_chunks(len(self), self.element_count + extra_element_count)
        return [self] if len(chunks) == 1 else [self.select_states(chunk) for chunk in chunks]

    def map_chunks(self, function: StateFunction, extra_element_count: float = 0) -> Rows:
        """Evaluate `function`, which returns one row for each state, chunk by chunk."""
        return np.concatenate(map_in_threads(function, self.split_into_chunks(extra_element_count)))

    def map_smooth_function(
        self, function: StateFunction, tolerance: float, extra_element_count: float = 0
    ) -> Rows:
        """Like `map_chunks`, to within `tolerance`, for a function that is smooth in the state."""
        return self.map_chunks(function, extra_element_count)


@dataclasses.dataclass(frozen=True, eq=False)
class MPSStates(StateBatch):
    """States stored as left-canonical MPS tensors."""

    sites: mps.Sites

    @property
    def qubits(self) -> int:
        return len(self.sites)

    @property
    def is_dense(self) -> bool:
        return self.qubits <= engine_selection.ALWAYS_DENSE_QUBITS

    @property
    def contraction_count(self) -> int:
        return len(self.sites[0])

    @property
    def bond_dimension(self) -> int:
        return mps.get_max_bond(self.sites)

    @property
    def is_complex(self) -> bool:
        return any(map(np.iscomplexobj, (*self.sites, self.boundary_vectors)))

    @property
    @abc.abstractmethod
    def boundary_vectors(self) -> Inexact[np.ndarray, "state basis"]:
        """The vector that closes the last bond of each state."""

    @abc.abstractmethod
    def select_states(self, index: Index) -> MPSStates: ...

    def to_mps(self) -> MPSStates:
        return self

    def to_right_canonical(
        self, cutoff: float = _DEFAULT_CUTOFF, max_bond: int | None = None
    ) -> mps.Sites:
        """Return each state's own tensors, discarding at most the weight `cutoff` on each bond."""
        last = mps.absorb_right(self.sites[-1], self.boundary_vectors[:, :, None])
        return mps.truncate_bonds([*self.sites[:-1], last], cutoff, max_bond)

    def to_separate_states(
        self, cutoff: float = _DEFAULT_CUTOFF, max_bond: int | None = None
    ) -> MPSBatch:
        """Like `to_right_canonical`, but normalised and left-canonical."""
        return MPSBatch(mps.normalize_states(self.to_right_canonical(cutoff, max_bond))[0])

    def to_bras(self) -> Inexact[np.ndarray, "site batch bond 2 bond"]:
        """Return the argument `bras` of `column_engine.compute_overlaps`."""
        return mps.pad_sites(self.sites, self._padded_bond_dimension).conj()

    def estimate_overlap_cost(self, gate_grid: GateGrid) -> ContractionCost:
        """Estimate the cost of contracting one circuit with one entry of `to_bras`."""
        return column_engine.estimate_cost(gate_grid, self._padded_bond_dimension)

    def evaluate_quadratic_form(
        self, matrices: Inexact[np.ndarray, "batch basis basis"], conjugate: bool = True
    ) -> Inexact[np.ndarray, " state"]:
        """Return v† M v for the boundary vector v of each state, or v^T M v without `conjugate`."""
        kets = self.boundary_vectors.reshape(len(matrices), -1, matrices.shape[-1])
        return (((kets.conj() if conjugate else kets) @ matrices) * kets).sum(-1).ravel()

    @property
    def _padded_bond_dimension(self) -> int:
        return -(-self.bond_dimension // _BOND_PADDING) * _BOND_PADDING


@dataclasses.dataclass(frozen=True, eq=False)
class MPSBatch(MPSStates):
    """One MPS for each entry of the batch axis."""

    def __len__(self) -> int:
        return len(self.sites[0])

    @property
    def element_count(self) -> float:
        return mps.count_elements(self.sites)

    @property
    def boundary_vectors(self) -> Float[np.ndarray, "state 1"]:
        return np.ones((len(self), 1))

    def select_states(self, index: Index) -> MPSBatch:
        return MPSBatch(mps.select_states(self.sites, index))

    def to_vectors(self) -> Inexact[np.ndarray, "state amplitude"]:
        return mps.to_vectors(self.sites)[..., 0]


@dataclasses.dataclass(frozen=True, eq=False)
class SharedBasisMPS(MPSStates):
    """One MPS whose last bond indexes an orthonormal basis, in which state i is `weights[i]`."""

    weights: Inexact[np.ndarray, "state basis"]

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def element_count(self) -> float:
        return self.weights.shape[1]

    @property
    def basis_weights(self) -> Inexact[np.ndarray, "state basis"]:
        return self.weights

    @property
    def boundary_vectors(self) -> Inexact[np.ndarray, "state basis"]:
        return self.weights

    def select_states(self, index: Index) -> SharedBasisMPS:
        return SharedBasisMPS(self.sites, self.weights[index])

    def to_vectors(self) -> Inexact[np.ndarray, "state amplitude"]:
        if len(self) < self.weights.shape[1]:
            return self.to_separate_states().to_vectors()
        return self.weights @ mps.to_vectors(self.sites)[0].T

    def expand_basis(self, rows: Inexact[np.ndarray, "basis column"]) -> Rows:
        return self.weights @ rows


@dataclasses.dataclass(frozen=True, eq=False)
class StatevectorBatch(StateBatch):
    """States stored as amplitudes. Qubit 0 is the highest bit of an index."""

    amplitudes: Inexact[np.ndarray, "state amplitude"]

    def __len__(self) -> int:
        return len(self.amplitudes)

    @property
    def qubits(self) -> int:
        return int(self.amplitudes.shape[1]).bit_length() - 1

    @property
    def is_dense(self) -> bool:
        return True

    @property
    def element_count(self) -> float:
        return 3 * self.amplitudes.shape[1]  # the amplitudes and both factors of their SVD

    def select_states(self, index: Index) -> StatevectorBatch:
        return StatevectorBatch(self.amplitudes[index])

    def to_vectors(self) -> Inexact[np.ndarray, "state amplitude"]:
        return self.amplitudes

    def to_mps(self) -> MPSStates:
        return MPSBatch(mps.from_vectors(self.amplitudes))

    def to_bras(self) -> Inexact[np.ndarray, "state amplitude"]:
        """Return the argument `bras` of `statevector_engine.compute_overlaps`."""
        return self.amplitudes.conj()

    def estimate_overlap_cost(self, gate_grid: GateGrid) -> ContractionCost:
        """Estimate the cost of contracting one circuit with `to_bras`."""
        return statevector_engine.estimate_cost(gate_grid)


@dataclasses.dataclass(frozen=True, eq=False)
class CircuitBatch(StateBatch):
    """The states of a model at the `inputs` of one category, evaluated on demand."""

    model: Model
    category: int
    inputs: Float[np.ndarray, "state dim"]

    def __len__(self) -> int:
        return len(self.inputs)

    @property
    def qubits(self) -> int:
        return self.model.qubits

    @property
    def is_dense(self) -> bool:
        return self.model.contraction_cost.is_dense

    @property
    def element_count(self) -> float:
        template, cost = self.model.grid_template, self.model.contraction_cost
        gate_element_count = 4 * template.gates.size * template.branch_count
        return gate_element_count + (3 if cost.is_dense else 1) * cost.peak_size

    @property
    def mps_element_count(self) -> float:
        bond_dimension = self.model.grid_template.bond_dimension
        return 0 if self.is_dense else 2 * self.qubits * bond_dimension**2

    @property
    def environment_size(self) -> float:
        return self.model.contraction_cost.peak_size / TYPICAL_BOND_DIMENSION

    @property
    def validation_indices(self) -> Int[np.ndarray, " state"]:
        """The states on which an interpolation is compared with the exact result."""
        return np.linspace(0, len(self) - 1, 3).astype(int)

    def select_states(self, index: Index) -> CircuitBatch:
        return self.with_inputs(self.inputs[index])

    def with_inputs(self, inputs: Float[np.ndarray, "state dim"]) -> CircuitBatch:
        return CircuitBatch(self.model, self.category, inputs)

    def build_gate_grid(self) -> GateGrid:
        return self.model.build_gate_grid(self.model.compute_features(self.inputs, self.category))

    def to_vectors(self) -> Inexact[np.ndarray, "state amplitude"]:
        if self.is_dense:
            return np.asarray(statevector_engine.build_states(self.build_gate_grid()))
        return mps.to_vectors(column_engine.to_mps(self.build_gate_grid()))[..., 0]

    def to_mps(self) -> MPSStates:
        engine = engine_selection.get_engine(self.model.contraction_cost)
        return MPSBatch(mps.normalize_states(engine.to_mps(self.build_gate_grid()))[0])

    def contract_with_mps(self, bras: mps.Sites) -> ScaledArray:
        conjugates = [site.conj() for site in bras]
        values, log_scales = column_engine.compute_overlaps(self.build_gate_grid(), conjugates)
        return ScaledArray(values.swapaxes(0, 1)[..., None], log_scales.T)

    def map_smooth_function(
        self, function: StateFunction, tolerance: float, extra_element_count: float = 0
    ) -> Rows:
        """Interpolate from Chebyshev nodes if that is cheaper and meets `tolerance`."""
        if not np.ptp(self.inputs, axis=0).any():
            return np.repeat(function(self.select_states(slice(1))), len(self), axis=0)

        def try_grid(grid: ChebyshevGrid) -> Rows | None:
            if not self.is_resolved_by(grid):
                return None
            values = self.with_inputs(grid.nodes).map_chunks(function, extra_element_count)
            if grid.estimate_error(values) > tolerance / 2:
                return None
            result, indices = grid.interpolate_values(values, self.inputs), self.validation_indices
            exact = self.select_states(indices).map_chunks(function, extra_element_count)
            return result if np.abs(result[indices] - exact).max() <= tolerance else None

        result = refine_interpolation([self.inputs], try_grid)
        return self.map_chunks(function, extra_element_count) if result is None else result

    def is_resolved_by(self, grid: ChebyshevGrid) -> bool:
        """Return whether the states at adjacent nodes of `grid` have a large overlap.

        Otherwise a function can be nearly zero at all nodes and have a narrow peak between two.
        """
        gate_grid = self.with_inputs(grid.nodes).build_gate_grid()
        gates = np.reshape(gate_grid.gates, (*grid.shape, -1))
        squared_steps = (np.abs(np.diff(gates, axis=axis)) ** 2 for axis in range(len(grid.shape)))
        # The changes of the gates on one pair can add coherently; more than 4 rarely do.
        scale = min(gate_grid.slot_count, 4) / 4
        return all(scale * steps.sum(-1).max() <= _MAX_NODE_DISTANCE for steps in squared_steps)
