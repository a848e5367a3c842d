"""The default circuit."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np
from jaxtyping import Inexact, Int

from .. import _checks, _memory
from ..contraction import mps
from ..contraction.backend import BackendArray, conjugate_transpose, get_namespace
from ..contraction.gate_grid import GateGrid
from ..distributions import Distribution, Uniform
from . import gates, layouts, staircase_growth
from .base import Angles, BaseGates, Circuit, Features, Gates, GrowthAction, Requirements
from .model import Model
from .noise_encoding import Categories, NoiseMap, count_terms, evaluate_polynomials
from .state_preparation import build_preparation_layer, build_product_layer

SERIES_SCALE = 0.3
"""Scales every term but the constant one, so that one learning rate suits them all."""
_RANDOM_SERIES_STD = 0.02
"""With larger random series terms, different noise values reach different local minima."""
_SYMMETRY_BREAKING_NORM = 1e-3
"""The norm of the random angles that move a symmetric initial state off its saddle point."""
_INTEGER_RANGES = {
    "layers": (1, _checks.MAX_LAYERS),
    "degree": (0, _checks.MAX_DEGREE),
    "segment_length": (2, _checks.MAX_QUBITS),
    "bond_qubits": (1, _checks.MAX_LAYERS),
}
_BYTES_PER_COEFFICIENT_GATE = 1000


@dataclasses.dataclass(frozen=True)
class Staircase(Circuit):
    """Layers of general two-qubit gates on pairs (0, 1), (1, 2), ..., in that order.

    Each gate's angles are a Chebyshev series in the standardised noise. The parameters are the
    coefficients, with shape (terms, layers, N - 1, angles). On one qubit a layer is one gate.

    Args:
        layers: The depth. With `None`, `fit` adds layers until one lowers the loss by less
            than 10%.
        degree: The total degree of the series. With `None`, `fit` chooses it from the data.
        gates: `"real"` (6 angles, 2 CNOTs a gate) or `"complex"` (15 angles, 3 CNOTs). With
            `None`, `fit` uses real gates for real data.
        base: Fixed gates that act before the trainable ones, with shape (categories, layers,
            N - 1, 4, 4). `fit` sets them from the data; `None` means identities.
        segment_length: Cut the pairs into segments of this many. A layer runs along all segments
            at once, so the CNOT depth does not depend on N. `None` is the whole chain.
        bond_qubits: Repeat ladders of this many layers on the same qubits, so that the bond
            dimension stays 2**bond_qubits however many `layers` there are.
    """

    layers: int | None = None
    degree: int | None = None
    _: dataclasses.KW_ONLY
    gates: str | None = None
    base: Inexact[np.ndarray, "category layer pair 4 4"] | None = dataclasses.field(
        default=None, compare=False, repr=False
    )
    segment_length: int | None = None
    bond_qubits: int | None = None

    kind = "staircase"
    max_noise_dims = _checks.MAX_NOISE_DIMS
    array_fields = ("base",)
    conventions: ClassVar[Mapping[str, str]] = {
        "layout": "each layer: two-qubit gates on (0, 1), (1, 2), ..., in that order, "
        "unless segment_length or bond_qubits is set; see the method page",
        "chart": "gate = exp(sum of angles times generators) @ base; see the file format page",
        "noise_scaling": (
            "Chebyshev series in u = 2 CDF(x) - 1, with every term but the constant one scaled "
            f"by {SERIES_SCALE}"
        ),
    }

    def __post_init__(self) -> None:
        for name, (low, high) in _INTEGER_RANGES.items():
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, _checks.validate_integer(name, value, low, high))
        _checks.validate_choice("gates", self.gates, (None, "real", "complex"))
        if self.segment_length and self.bond_qubits:
            raise ValueError(
                f"`segment_length`={self.segment_length} and `bond_qubits`={self.bond_qubits} are "
                "different layouts. Use one of them."
            )

    def __repr__(self) -> str:
        options = {"layers": self.layers, "degree": self.degree, "gates": self.gates}
        options |= {k: v for k, v in self.to_config().items() if k != "kind"}
        return f"Staircase({', '.join(f'{name}={value!r}' for name, value in options.items())})"

    # Parameters

    def create_zero_params(self, requirements: Requirements) -> tuple[Circuit, np.ndarray]:
        if self.gates == "real" and requirements.is_real is False:
            raise ValueError("`circuit` has gates='real', but the data is complex. Omit `gates`.")
        gate_type = self.gates or ("real" if requirements.is_real else "complex")
        degree = requirements.degree if self.degree is None else self.degree
        layer_count, qubits, noise_map = (
            self.layers or 1,
            requirements.qubits,
            requirements.noise_map,
        )
        term_count = noise_map.category_count * count_terms(degree, noise_map.dims)
        _memory.check_available_memory(
            _BYTES_PER_COEFFICIENT_GATE * term_count * max(qubits * layer_count, 100),
            f"A series of degree {degree} in {noise_map.dims} dimensions",
            "Lower `degree`.",
        )
        shape = term_count, layer_count, max(qubits - 1, 1), _count_angles(qubits, gate_type)
        options: dict = {"layers": layer_count, "degree": degree, "gates": gate_type, "base": None}
        return dataclasses.replace(self, **options), np.zeros(shape)

    def resolve_options(self, params: np.ndarray, noise_map: NoiseMap) -> Circuit:
        options = _infer_options(params.shape, noise_map)
        for name, value in options.items():
            if getattr(self, name) not in (None, value):
                raise ValueError(
                    f"`params` of shape {params.shape} have {name}={value!r}, but the circuit has "
                    f"{name}={getattr(self, name)!r}."
                )
        shape = (noise_map.category_count, *params.shape[1:3], 4, 4)
        base = np.broadcast_to(np.eye(4), shape) if self.base is None else np.asarray(self.base)
        if base.shape != shape or not _is_in_gate_group(base, params.shape[3]):
            raise ValueError(
                f"`base` must have shape {shape} and hold {options['gates']} unitaries; real ones "
                f"of determinant 1. Got shape {base.shape} and dtype {base.dtype}."
            )
        return dataclasses.replace(self, **options, base=base)

    @property
    def series_degree(self) -> int | None:
        return self.degree

    def to_coordinates(self, params: np.ndarray, is_local: bool) -> tuple[np.ndarray, BaseGates]:
        return params, self.base

    def to_params(self, coordinates: np.ndarray, base: BaseGates) -> np.ndarray:
        return coordinates

    # Gates

    def compute_inputs[A: BackendArray](self, points: A, distribution: Distribution) -> A:
        return distribution.to_standard(points)

    def compute_features[A: BackendArray](
        self, inputs: A, category: Categories, category_count: int
    ) -> A:
        assert self.degree is not None
        series = evaluate_polynomials(inputs, self.degree)
        scales = np.where(np.arange(series.shape[1]), SERIES_SCALE, 1)[:, None]
        indicators = np.reshape(category, (-1, 1, 1)) == np.arange(category_count)
        # Each category has its own series. The term index is major, so a higher degree appends.
        return (series[:, :, None] * scales * indicators).reshape(len(series), -1)

    def build_gates(self, angles: Angles, features: Features, base: BaseGates) -> Gates:
        assert base is not None
        if len(base) > 1:  # the leading features indicate the category
            base = get_namespace(features, base).tensordot(features[:, : len(base)], base, 1)
        return gates.compute_exponential(angles) @ base

    def arrange_gates(self, gates: Gates, angle_count: int) -> GateGrid:
        layer_count, pair_count = gates.shape[1:3]
        slots = self.list_gate_slots(layer_count, pair_count)
        if slots.max() >= layer_count:
            layers = np.full((slots.max() + 1, pair_count), layer_count)  # the appended identities
            layers[slots, np.arange(pair_count)] = np.arange(layer_count)[:, None]
            xp = get_namespace(gates)
            identities = xp.broadcast_to(np.eye(4, dtype=gates.dtype), gates[:, :1].shape)
            gates = xp.concatenate([gates, identities], axis=1)[:, layers, np.arange(pair_count)]
        rows = None
        if self.bond_qubits is not None and layer_count > self.bond_qubits:
            rows = tuple(layer % self.bond_qubits for layer in range(layer_count))
        return GateGrid(gates, lead=angle_count < 6, slot_rows=rows)

    def list_gate_slots(self, layer_count: int, pair_count: int) -> Int[np.ndarray, "layer pair"]:
        return layouts.compute_segment_rows(layer_count, pair_count, self.segment_length)

    # Training

    def get_initial_circuit(self) -> Circuit:
        is_expensive = self.segment_length is not None or self.bond_qubits is not None
        return dataclasses.replace(self, layers=1, degree=0 if is_expensive else self.degree)

    def select_layout(self, requirements: Requirements) -> Circuit:
        if self.segment_length or self.bond_qubits or math.isinf(requirements.max_cnot_depth):
            return self
        cnots_per_gate = 2 if self.gates != "complex" and requirements.is_real else 3
        pair_count = max(requirements.qubits - 1, 1)
        length = layouts.select_segment_length(
            pair_count,
            requirements.max_cnot_depth // cnots_per_gate,
            self.layers,
            requirements.max_cnot_count / (cnots_per_gate * pair_count),
        )
        return dataclasses.replace(self, segment_length=length)

    def get_extensible_circuit(self) -> Circuit:
        return dataclasses.replace(self, layers=None, degree=None, base=None)

    def initialize_params[M: Model](
        self, model: M, central_states: Sequence[mps.Sites] | None, rng: np.random.RandomState
    ) -> list[M]:
        """Return one layer that prepares each category's central state, truncated to bond 2."""
        params = rng.standard_normal(model.params.shape)
        if central_states is None:
            params[model.noise_map.category_count :] *= _RANDOM_SERIES_STD
            return [model.with_params(params)]
        rows = self.list_gate_slots(*params.shape[1:3])[0]
        base = np.array(
            [
                [build_product_layer(state, rows) if rows.any() else build_preparation_layer(state)]
                for state in central_states
            ]
        )
        circuit = dataclasses.replace(_get_staircase(model), base=base)
        return [
            model.with_params(_SYMMETRY_BREAKING_NORM / np.sqrt(model.qubits) * params, circuit)
        ]

    def check_initial_model(self, model: Model) -> None:
        own, other = self.to_config(), model.circuit.to_config()
        is_deep_enough = (own.pop("layers", None) or model.layers) >= model.layers
        if not is_deep_enough or any(v != other.get(k) for k, v in own.items()):
            super().check_initial_model(model)

    def adapt_to_input_range[M: Model](self, model: M, requirements: Requirements) -> list[M]:
        """Expand the angles in the series of the new range, as they are and as a constant.

        Outside the old range the angles stay at their boundary values, since a polynomial
        diverges there.
        """
        noise_map = requirements.noise_map
        degree = requirements.degree if self.degree is None else self.degree
        circuit = dataclasses.replace(_get_staircase(model), degree=degree)
        standard = Uniform(-1, 1, dims=noise_map.dims).quantiles(
            50 * count_terms(degree, noise_map.dims)
        )
        inputs = np.sin(np.pi / 2 * standard).reshape(len(standard), -1)  # denser at the ends
        expansion = np.linalg.pinv(circuit.compute_features(inputs, 0, 1))
        candidates = []
        for scale in 1, 0:
            points = noise_map.distributions[0].from_standard(scale * inputs)
            features = model.compute_features(np.clip(model.compute_inputs(points, 0), -1, 1), 0)
            params = np.tensordot(expansion @ features, model.params, 1)
            candidates.append(model.with_params(params, circuit, noise_map.to_noise()))
        return candidates

    def list_growth_actions(self, model: Model, requirements: Requirements) -> list[GrowthAction]:
        return staircase_growth.list_growth_actions(self, model, requirements)


def _get_staircase(model: Model) -> Staircase:
    assert isinstance(model.circuit, Staircase)
    return model.circuit


def _count_angles(qubits: int, gate_type: str) -> int:
    return {"real": (1, 6), "complex": (3, 15)}[gate_type][qubits > 1]


def _infer_options(shape: tuple[int, ...], noise_map: NoiseMap) -> dict:
    """Return the `layers`, `degree` and `gates` that parameters of this shape imply."""
    degrees = {
        noise_map.category_count * count_terms(degree, noise_map.dims): degree
        for degree in range(_checks.MAX_DEGREE + 1)
    }
    if (
        len(shape) != 4
        or 0 in shape
        or shape[0] not in degrees
        or shape[3] not in gates.CHARTS
        or (shape[3] < 6 and shape[2] > 1)
    ):
        raise ValueError(
            f"`params` has shape {shape}, but a Staircase needs (terms, layers, N - 1, angles) "
            "with 6 or 15 angles; on one qubit, (terms, layers, 1, 1 or 3)."
        )
    gate_type = "real" if shape[3] in (1, 6) else "complex"
    return {"layers": shape[1], "degree": degrees[shape[0]], "gates": gate_type}


def _is_in_gate_group(base: Inexact[np.ndarray, "*batch 4 4"], angle_count: int) -> bool:
    """Return whether `base` lies in the group that gates of `angle_count` angles generate."""
    conditions = [np.allclose(base @ conjugate_transpose(base), np.eye(4), rtol=0, atol=1e-12)]
    if angle_count in (1, 6):
        conditions.append(np.isrealobj(base) and bool(np.all(np.linalg.det(base) > 0)))
    if angle_count < 6:
        conditions.append(np.array_equal(base, gates.embed_on_second_qubit(base[..., :2, :2])))
    return all(conditions)
