"""A circuit together with its parameters and its noise."""

import functools
from typing import TYPE_CHECKING, Any, Self

from jaxtyping import Float
from numpy.typing import ArrayLike

from .. import _checks, _memory
from ..contraction import engine_selection
from ..contraction.backend import BackendArray, get_namespace
from ..contraction.engine import ContractionCost
from ..contraction.gate_grid import GateGrid
from .base import Circuit, Features, validate_circuit
from .noise_encoding import APPLY_REMEDY, Categories, Noise, NoiseMap

if TYPE_CHECKING:
    import jax

_BYTES_PER_PEAK_ELEMENT = 64
"""A contraction holds up to four complex arrays of its peak size."""


class Model:
    """Maps noise values to gate grids."""

    def __init__(self, circuit: Circuit, params: ArrayLike, noise: Noise | None = None) -> None:
        validate_circuit(circuit)
        self.noise_map = NoiseMap.from_noise(circuit.default_noise if noise is None else noise)
        if self.noise_map.dims > circuit.max_noise_dims:
            raise ValueError(
                f"`noise` has dims={self.noise_map.dims}, but {circuit} takes one number for each "
                f"of at most {circuit.max_noise_dims} noise dimension(s). Use a Staircase."
            )
        _checks.reject_tracers("params", params, APPLY_REMEDY)
        self.params = _checks.validate_real_array("params", params)
        self.params.flags.writeable = False
        self.circuit = circuit.resolve_options(self.params, self.noise_map)

    def with_params(
        self, params: ArrayLike, circuit: Circuit | None = None, noise: Noise | None = None
    ) -> Self:
        """Return a model with new parameters and, if given, a new circuit or noise."""
        return type(self)(circuit or self.circuit, params, noise or self.noise)

    @property
    def noise(self) -> Any:
        """The noise distribution, or a dict of them by category."""
        return self.noise_map.to_noise()

    @property
    def qubits(self) -> int:
        """The number of qubits."""
        return self.grid_template.qubits

    @property
    def layers(self) -> int:
        """The number of layers."""
        assert self.circuit.layers is not None
        return self.circuit.layers

    @functools.cached_property
    def grid_template(self) -> GateGrid:
        """A gate grid of this model's shape and dtype, for planning."""
        return self.build_gate_grid_at(self.noise_map.central_point)

    @functools.cached_property
    def contraction_cost(self) -> ContractionCost:
        """The cost of the cheaper contraction method. Raises if it does not fit in memory."""
        cost = engine_selection.select_contraction_method(self.grid_template)
        _memory.check_available_memory(
            min(_BYTES_PER_PEAK_ELEMENT * cost.peak_size, 2.0**1000),
            f"Contracting {self.layers} layers on {self.qubits} qubits",
            "Use fewer layers.",
        )
        return cost

    def to_traceable_params(self, params: Any) -> jax.Array:
        """Validate the user's `params`, and return them in their precision and on their device."""
        array = to_jax_array("params", params)
        if array.shape != self.params.shape:
            raise ValueError(f"`params` must have shape {self.params.shape}, got {array.shape}.")
        return array

    def compute_inputs[A: BackendArray](self, points: A, category: int) -> A:
        return self.circuit.compute_inputs(points, self.noise_map.distributions[category])

    def compute_features[A: BackendArray](self, inputs: A, category: Categories) -> A:
        return self.circuit.compute_features(inputs, category, self.noise_map.category_count)

    def compute_features_at[A: BackendArray](self, points: A) -> A:
        """Return the features (batch, feature) of raw noise values of any categories."""
        inputs = self.compute_inputs(points, 0)
        if self.noise_map.category_count == 1:
            return self.compute_features(inputs, 0)
        xp, categories = get_namespace(points), self.noise_map.locate_points(points)[0]
        for category in range(1, self.noise_map.category_count):
            is_member = categories[:, None] == category
            inputs = xp.where(is_member, self.compute_inputs(points, category), inputs)
        return self.compute_features(inputs, categories)

    def build_gate_grid(self, features: Features, params: Any = None) -> GateGrid:
        """Return the circuits at `params`, which may be traced, or else at the model's own."""
        params = self.params if params is None else params
        coordinates, base = self.circuit.to_coordinates(params, is_local=False)
        return self.circuit.build_gate_grid(coordinates, features, base)

    def build_gate_grid_at(self, points: Float[BackendArray, "batch dim"]) -> GateGrid:
        return self.build_gate_grid(self.compute_features_at(points))


def to_jax_array(name: str, value: Any) -> jax.Array:
    """Return real numbers as a float32 or float64 JAX array. Concrete ones must be finite."""
    import jax.numpy as jnp  # only code that uses JAX pays for this import

    if not _checks.has_tracers(value):
        _checks.validate_real_array(name, value)
    array = jnp.asarray(value)
    if array.dtype.kind in "iu":
        return array.astype(float)
    if array.dtype not in (jnp.float32, jnp.float64):
        raise TypeError(f"`{name}` must have dtype float32 or float64, got {array.dtype}.")
    return array
