"""The interface that training, contraction, export and storage need from a circuit."""

import abc
import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from jaxtyping import Float, Inexact, Int

from .. import _checks
from ..contraction import mps
from ..contraction.backend import BackendArray, get_namespace, match_precision
from ..contraction.gate_grid import GateGrid
from ..distributions import Distribution, Uniform
from . import synthesis
from .export import GateList
from .noise_encoding import Categories, NoiseMap

if TYPE_CHECKING:
    from .model import Model

type Coordinates = Float[BackendArray, "term layer pair angle"]
"""The variables that an optimiser moves. The features multiply the `term` axis."""
type Angles = Float[BackendArray, "batch layer pair angle"]
type Features = Float[BackendArray, "batch feature"]
type Gates = Inexact[BackendArray, "batch layer pair 4 4"]
type BaseGates = Inexact[BackendArray, "..."] | None
"""Constant gates from which the coordinates are measured."""

_CIRCUIT_CLASSES: dict[str, type[Circuit]] = {}
_INITIAL_ANGLE_STD = 0.1


@dataclasses.dataclass(frozen=True)
class Requirements:
    """What a training problem requires of a circuit. It resolves the options left at `None`.

    Attributes:
        qubits: The number of qubits.
        noise_map: The noise.
        degree: The polynomial degree in the noise that the data calls for.
        is_real: Whether real gates can represent the target. `None` if that is unknown.
        is_smooth: Whether the data determines a higher degree than `degree`.
        max_cnot_depth: The limit on `Resources.depth`.
        max_cnot_count: The limit on `Resources.cnots`.
    """

    qubits: int
    noise_map: NoiseMap
    degree: int = 0
    is_real: bool | None = None
    is_smooth: bool = False
    max_cnot_depth: float = math.inf
    max_cnot_count: float = math.inf

    def find_exceeded_limit(self, model: Model) -> tuple[str, int] | None:
        """Return the name of a limit that `model` exceeds, and the model's value for it."""
        if math.isinf(min(self.max_cnot_depth, self.max_cnot_count)):
            return None
        gate_list = model.circuit.decompose_gates(model, model.noise_map.central_point)
        resources = gate_list.count_resources(0)
        values = {"max_cnot_depth": resources.depth, "max_cnot_count": resources.cnots}
        return next((item for item in values.items() if item[1] > getattr(self, item[0])), None)


@dataclasses.dataclass(frozen=True)
class GrowthAction:
    """One way to enlarge a trained model. Only a restart changes its states, to constant ones.

    Attributes:
        name: Identifies the action in a checkpoint.
        apply: Takes a model, the standard deviation of the new parameters and a random number
            generator. Returns the larger circuit and its parameters.
        is_restart: Apply it to the first stage, once added layers have stalled far from the data.
            The better of the two circuits that result is kept.
    """

    name: str
    apply: Callable[[Model, float, np.random.RandomState], tuple[Circuit, np.ndarray]] = (
        dataclasses.field(compare=False, repr=False)
    )
    is_restart: bool = False


ADD_LAYER = "add_layer"
"""The name of the growth action by which training reaches a requested depth."""
EXPAND_SERIES = "expand_series"
"""The name of the action that adds the noise dependence. A circuit that offers it is first
trained on the centre of the data alone, at a fraction of the cost."""


class Circuit(abc.ABC):
    """A circuit layout, without its trainable parameters.

    A subclass is a frozen dataclass with a `layers` field and a unique `kind`, which registers
    it for files, TOML and the command line. It must define `create_zero_params` and
    `build_gates`; the other methods have defaults.

    Noise reaches the gates in three steps. `compute_inputs` maps it to variables in which the
    gates are smooth, `compute_features` expands those, and `build_gates` turns angles, which are
    linear in the features, into gates. All three run on NumPy and on JAX.
    """

    kind: ClassVar[str]
    default_noise: ClassVar[Uniform] = Uniform(-1, 1)
    max_noise_dims: ClassVar[int] = 1
    advice: ClassVar[str] = ""
    """A sentence for the report of a poor fit."""
    conventions: ClassVar[Mapping[str, str]] = {}
    """A description, stored in files for readers who do not have this package."""
    array_fields: ClassVar[tuple[str, ...]] = ()
    """The fields that files store as arrays, and that `to_config` omits."""

    layers: int | None

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            _CIRCUIT_CLASSES[cls.kind] = cls

    # Parameters

    @abc.abstractmethod
    def create_zero_params(self, requirements: Requirements) -> tuple[Circuit, np.ndarray]:
        """Return the circuit with every option resolved, and zero parameters of its shape."""

    def resolve_options(self, params: np.ndarray, noise_map: NoiseMap) -> Circuit:
        """Return the circuit with every option resolved from `params`. Raise if they conflict."""
        return self

    @property
    def series_degree(self) -> int | None:
        """The degree of the angles' series in the noise. `None` if there is no such series."""
        return None

    def to_coordinates(self, params: np.ndarray, is_local: bool) -> tuple[np.ndarray, BaseGates]:
        """Return the coordinates of `params`. With `is_local`, in a chart regular there."""
        return params[None], None

    def to_params(self, coordinates: np.ndarray, base: BaseGates) -> np.ndarray:
        """Invert `to_coordinates`."""
        return coordinates[0]

    # Gates

    def compute_inputs[A: BackendArray](self, points: A, distribution: Distribution) -> A:
        return points

    def compute_features[A: BackendArray](
        self, inputs: A, category: Categories, category_count: int
    ) -> A:
        """Return one row for each input. Its leading entries multiply the coordinates' terms."""
        xp = get_namespace(inputs)
        return xp.concatenate([xp.ones_like(inputs[:, :1]), inputs], axis=1)

    def compute_angles(self, coordinates: Coordinates, features: Features) -> Angles:
        xp = get_namespace(coordinates, features)
        return xp.tensordot(features[:, : len(coordinates)], coordinates, 1)

    @abc.abstractmethod
    def build_gates(self, angles: Angles, features: Features, base: BaseGates) -> Gates:
        """Return the gates, on NumPy or JAX. Each gate depends on its own angles only."""

    def arrange_gates(self, gates: Gates, angle_count: int) -> GateGrid:
        """Return the order in which the gates act. The default is a staircase."""
        return GateGrid(gates)

    def list_gate_slots(self, layer_count: int, pair_count: int) -> Int[np.ndarray, "layer pair"]:
        """Return the slot of the grid in which `arrange_gates` puts each gate."""
        return np.indices((layer_count, pair_count))[0]

    def build_gate_grid(
        self, coordinates: Coordinates, features: Features, base: BaseGates
    ) -> GateGrid:
        """Return the circuits, in the precision of `coordinates`."""
        features = match_precision(features, coordinates)
        base = None if base is None else match_precision(base, coordinates)
        gates = self.build_gates(self.compute_angles(coordinates, features), features, base)
        return self.arrange_gates(match_precision(gates, coordinates), coordinates.shape[-1])

    def decompose_gates(self, model: Model, points: Float[np.ndarray, "batch dim"]) -> GateList:
        """Return the model's gates at the noise values `points`, as `u3` and `cx` gates."""
        grid = model.build_gate_grid_at(points)
        slots = self.list_gate_slots(model.layers, grid.gates.shape[2])
        return synthesis.decompose_gate_grid(grid, slots)

    # Training

    def select_noise(self, qubits: int, radius: float) -> Uniform:
        """Return the noise for data that extends `radius` radians from its centre."""
        return self.default_noise

    def select_layout(self, requirements: Requirements) -> Circuit:
        """Return this circuit with the layout that is best within the CNOT limits."""
        return self

    def get_initial_circuit(self) -> Circuit:
        """Return the circuit from which training on data starts, and grows into this one."""
        return self

    def get_extensible_circuit(self) -> Circuit:
        """Return this circuit with the options reopened that limit what it can represent."""
        return self

    def initialize_params[M: Model](
        self, model: M, central_states: Sequence[mps.Sites] | None, rng: np.random.RandomState
    ) -> list[M]:
        """Return one or more initial candidates with the shape of `model`.

        Args:
            model: A model with zero parameters.
            central_states: A normalised MPS at the centre of each category's data, or `None` for
                one random candidate.
            rng: The random number generator.
        """
        return [model.with_params(_INITIAL_ANGLE_STD * rng.standard_normal(model.params.shape))]

    def check_initial_model(self, model: Model) -> None:
        """Raise unless training can continue from `model` and end with this circuit."""
        if self != model.circuit:
            raise ValueError(f"`start` is a {model.circuit}, which cannot grow into {self}.")

    def adapt_to_input_range[M: Model](self, model: M, requirements: Requirements) -> list[M]:
        """Return initial candidates that continue `model` on the range of `requirements`."""
        return [model.with_params(model.params, noise=requirements.noise_map.to_noise())]

    def list_growth_actions(self, model: Model, requirements: Requirements) -> list[GrowthAction]:
        """List the ways to enlarge `model` that this circuit's options allow, best first."""
        return []

    # Serialisation

    def to_config(self) -> dict[str, Any]:
        """Return `kind` and the options that are set, as values that JSON can hold."""
        options = {name: getattr(self, name) for name in self._list_options()}
        return {"kind": self.kind} | {k: v for k, v in options.items() if v is not None}

    @classmethod
    def from_config(cls, config: Mapping[str, Any], **arrays: np.ndarray) -> Self:
        """Invert `to_config`. A value of `None` selects the option's default."""
        circuit_class: Any = get_circuit_class(config["kind"]) if "kind" in config else cls
        options = {k: v for k, v in config.items() if k != "kind" and v is not None}
        fields = circuit_class._list_options()
        for name in sorted(options.keys() - fields.keys()):
            hint = _checks.format_suggestion(name, fields)
            raise ValueError(f"The {circuit_class.kind} circuit has no `{name}`.{hint} Remove it.")
        for name, field in fields.items():
            if name not in options and field.default is dataclasses.MISSING:
                raise ValueError(f"The {circuit_class.kind} circuit needs `{name}`. Add it.")
        return circuit_class(**options, **arrays)

    @classmethod
    def _list_options(cls) -> dict[str, dataclasses.Field[Any]]:
        fields = dataclasses.fields(cls)  # type: ignore[arg-type]
        return {field.name: field for field in fields if field.name not in cls.array_fields}


def list_circuit_kinds() -> list[str]:
    return list(_CIRCUIT_CLASSES)


def get_circuit_class(kind: str) -> type[Circuit]:
    return _CIRCUIT_CLASSES[_checks.validate_choice("kind", kind, _CIRCUIT_CLASSES)]


def validate_circuit(circuit: object) -> Circuit:
    if not isinstance(circuit, Circuit):
        raise TypeError(
            f"`circuit` must be a circuit such as Staircase() or Reuploading(20), got {circuit!r}."
        )
    return circuit
