"""The circuit of Wang and Wu."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

import numpy as np
from jaxtyping import Complex, Inexact

from .. import _checks
from ..contraction import mps
from ..contraction.backend import BackendArray
from ..contraction.gate_grid import GateGrid
from ..distributions import Uniform
from . import gates
from .base import Angles, BaseGates, Circuit, Coordinates, Features, Gates, Requirements
from .export import GateList, Operation
from .model import Model
from .noise_encoding import NoiseMap, Points
from .state_preparation import complete_unitary, truncate_state

_ENTANGLERS = {"chain": gates.CNOT, "ring": gates.CNOT, "cz": gates.CZ}
_NOISE_ROTATION_RATE = np.sqrt(5) / 2
"""R(x, x, x) is exp(-i x (2 Z + Y) / 2) to first order."""
_MAX_CANDIDATES = 16
_CANDIDATE_WORK = 1.5e7
"""The work of one contraction, summed over all initial candidates."""
_PERTURBATION_NORMS = 0.03, 0.6
"""The norm of the random angles: for the first two candidates, and for the others."""


@dataclasses.dataclass(frozen=True)
class Reuploading(Circuit):
    """Wang and Wu's circuit, for one noise value x.

    Each layer applies R(x, x, x) and then R(theta[p, n]) to every qubit n, and then the
    entangler. R(a, b, c) is Rz(c) Ry(b) Rz(a). The parameters are theta, with shape (P, N, 3).

    Args:
        layers: The number of repetitions, P.
        entangler: `"chain"` (CNOTs from n to n + 1, in order), `"ring"` (the chain, then a CNOT
            from the last qubit to the first) or `"cz"` (CZ on neighbours).
    """

    layers: int
    entangler: str = "chain"

    kind = "reuploading"
    default_noise = Uniform(-0.1, 0.1)
    advice = "The staircase circuit usually fits far better."
    conventions: ClassVar[Mapping[str, str]] = {
        "layout": "each layer: R(x, x, x), then R(params[p, n]) on each qubit, then the entangler",
        "chart": "R(a, b, c) = Rz(c) Ry(b) Rz(a)",
        "noise_scaling": "none",
    }

    def __post_init__(self) -> None:
        layer_count = _checks.validate_integer("layers", self.layers, 1, _checks.MAX_LAYERS)
        object.__setattr__(self, "layers", layer_count)
        _checks.validate_choice("entangler", self.entangler, _ENTANGLERS)

    def create_zero_params(self, requirements: Requirements) -> tuple[Circuit, np.ndarray]:
        return self, np.zeros((self.layers, requirements.qubits, 3))

    def resolve_options(self, params: np.ndarray, noise_map: NoiseMap) -> Circuit:
        if params.ndim != 3 or params.shape[::2] != (self.layers, 3) or not params.size:
            raise ValueError(
                f"`params` has shape {params.shape}, but {self} needs ({self.layers}, qubits, 3)."
            )
        return self

    def to_coordinates(self, params: np.ndarray, is_local: bool) -> tuple[np.ndarray, BaseGates]:
        if is_local:
            return np.zeros((1, *params.shape)), gates.rotation(*np.moveaxis(params, -1, 0))
        return params[None], None

    def to_params(self, coordinates: np.ndarray, base: BaseGates) -> np.ndarray:
        if base is None:
            return coordinates[0]
        return gates.compute_euler_angles(_build_trainable_rotations(coordinates[0], base))

    def compute_angles(self, coordinates: Coordinates, features: Features) -> Angles:
        return coordinates  # a batch of one, since the angles do not depend on the noise

    def build_gates(self, angles: Angles, features: Features, base: BaseGates) -> Gates:
        entanglers = np.array([np.eye(4)] + [_ENTANGLERS[self.entangler]] * (angles.shape[2] - 1))
        return entanglers @ gates.embed_on_second_qubit(_build_rotations(angles, features, base))

    def arrange_gates(self, gates: Gates, angle_count: int) -> GateGrid:
        return GateGrid(gates, lead=True, ring=self.entangler == "ring" and gates.shape[2] > 1)

    def decompose_gates(self, model: Model, points: Points) -> GateList:
        rotations = _build_rotations(model.params[None], model.compute_features_at(points), None)
        operations = self._iterate_operations(np.moveaxis(np.asarray(rotations), 0, 2))
        return GateList.from_operations(model.qubits, len(points), operations)

    def _iterate_operations(
        self, rotations: Complex[np.ndarray, "layer qubit batch 2 2"]
    ) -> Iterator[Operation]:
        qubits = rotations.shape[1]
        for layer in rotations:
            yield from (((qubit,), unitary) for qubit, unitary in enumerate(layer))
            for qubit in range(1, qubits):
                basis_change = [((qubit,), gates.HADAMARD)] * (self.entangler == "cz")
                yield from [*basis_change, ((qubit - 1, qubit), None), *basis_change]
            if self.entangler == "ring" and qubits > 1:
                yield (qubits - 1, 0), None

    def select_noise(self, qubits: int, radius: float) -> Uniform:
        """Choose a width over which the circuit's states move as far as the data extends.

        Every qubit turns at full strength in every layer, so wider noise must be cancelled, which
        a long chain cannot do.
        """
        coherent_speed = _NOISE_ROTATION_RATE * self.layers * np.sqrt(qubits)
        typical_speed = coherent_speed / np.sqrt(1.5 * self.layers)  # with random rotation axes
        width = max(
            min(self.default_noise.high, radius / typical_speed), 1.3 * radius / coherent_speed
        )
        rounded = float(f"{width:.2g}")
        return Uniform(-rounded, rounded)

    def initialize_params[M: Model](
        self, model: M, central_states: Sequence[mps.Sites] | None, rng: np.random.RandomState
    ) -> list[M]:
        """Return candidates that are close to the first central state at zero noise.

        The first layer prepares a product state that the entangler leaves invariant. The last
        one rotates it to the product state from which one entangler gets closest to the data.
        """
        if central_states is None:
            return [model.with_params(rng.uniform(0, 2 * np.pi, model.params.shape))]
        final = self._compute_final_rotations(central_states[0])
        frames = [np.eye(2)] if self.entangler == "cz" else [gates.HADAMARD, np.eye(2)]
        frames.sort(key=lambda frame: -np.abs(final[:, :, 0] @ frame[:, 0]).sum())
        count = int(np.clip(_CANDIDATE_WORK / model.contraction_cost.work, 2, _MAX_CANDIDATES))
        return [
            model.with_params(
                self._draw_candidate(frames[-1 if index == 1 else 0], final, index > 1, rng)
            )
            for index in range(count)
        ]

    def _draw_candidate(
        self,
        frame: Inexact[BackendArray, "2 2"],
        final: Inexact[np.ndarray, "qubit 2 2"],
        is_exploratory: bool,
        rng: np.random.RandomState,
    ) -> np.ndarray:
        """Return Euler angles that keep each qubit in `frame` |0> up to the last layer.

        Exploratory candidates rotate about that axis, which changes how the noise of different
        layers interferes.
        """
        qubits = len(final)
        if qubits == 1:
            frame = gates.rotation(*rng.uniform(0, 2 * np.pi, (3, 1)))[0]
        phases = rng.uniform(0, 2 * np.pi, (self.layers, 1)) * is_exploratory
        inverse = frame.conj().T
        unitaries = frame @ gates.rotation(phases, 0 * phases, 0 * phases) @ inverse
        unitaries = np.repeat(unitaries, qubits, axis=1)
        unitaries[0] = unitaries[0] @ frame
        unitaries[-1] = final @ inverse @ unitaries[-1]
        # With equal perturbations, all parts of the chain converge to the same local minimum.
        std = _PERTURBATION_NORMS[is_exploratory] / np.sqrt(max(qubits, 4) * self.layers)
        return self.to_params(std * rng.standard_normal((1, self.layers, 1, 3)), unitaries)

    def _compute_final_rotations(self, state: mps.Sites) -> Inexact[np.ndarray, "qubit 2 2"]:
        """Invert an open entangler, as an MPO of bond 2, and truncate the result to bond 1."""
        is_cz, inverse = self.entangler == "cz", np.zeros((2, 2, 2, 2))
        for left, bit in np.ndindex(2, 2):
            input_bit = bit if is_cz else left ^ bit
            inverse[left, bit, input_bit, input_bit] = -1 if is_cz and left and bit else 1
        sites = [
            np.einsum("cbsd,alsr->aclbdr", inverse, site).reshape(1, 2 * site.shape[1], 2, -1)
            for site in mps.normalize_states(mps.truncate_bonds(state, 1e-6))[0]
        ]
        sites[0] = sites[0][:, :1]
        sites[-1] = sites[-1].sum(3, keepdims=True)
        return np.array([complete_unitary(site.reshape(2, 1)) for site in truncate_state(sites, 1)])


def _build_trainable_rotations(
    angles: BackendArray, base: BaseGates
) -> Complex[BackendArray, "*batch 2 2"]:
    if base is None:
        return gates.rotation(angles[..., 0], angles[..., 1], angles[..., 2])
    return gates.compute_exponential(angles)[..., :2, :2] @ base


def _build_rotations(
    angles: Angles, features: Features, base: BaseGates
) -> Complex[BackendArray, "batch layer qubit 2 2"]:
    """Return the product of each qubit's trainable rotation and noise rotation."""
    x = features[:, 1, None, None]
    return _build_trainable_rotations(angles, base) @ gates.rotation(x, x, x)
