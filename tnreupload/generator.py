"""A circuit with its parameters and its noise: the result of `fit`."""

import functools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from jaxtyping import Bool, Float
from numpy.typing import ArrayLike

from . import _checks, _memory
from .circuits.base import Circuit
from .circuits.coverage import Coverage
from .circuits.export import GateList, Resources
from .circuits.model import Model, to_jax_array
from .circuits.noise_encoding import Noise, Points
from .contraction.backend import match_precision
from .states.ensemble import Ensemble
from .states.representations import CircuitBatch

if TYPE_CHECKING:
    from .states.traced import TracedStates

_EXPORT_BYTES_PER_GATE_ELEMENT = 200


class Generator(Model):
    """Maps one noise value to one quantum state.

    Noise values `xs` are raw, with shape (m,), or (m, dims) in several dimensions. A `Staircase`
    is undefined outside the range of its noise, and a conditioned generator wherever its training
    labels do not determine it. Methods reject such values unless given `extrapolate=True`.

    Args:
        circuit: A `Staircase` or a `Reuploading`.
        params: The circuit's parameters. For `Reuploading`, theta with shape (P, N, 3).
        noise: A distribution, or a dict of disjoint `Uniform` by category. The default is the
            circuit's own.
        condition: The names of the labels that the input represents, if any.
        training_labels: The distinct values of those labels in training, with shape (m, dims).
            They define which inputs within the range of `noise` are accepted.
        provenance: How the generator was made, as plain values.

    Examples:
        >>> import tnreupload as tnr
        >>> generator = Generator(tnr.Reuploading(layers=2), np.zeros((2, 3, 3)))
        >>> generator.states([0.0]).expectation("Z").round(6).tolist()
        [1.0]
        >>> generator.resources
        Resources(cnots=4, depth=4, parameters=18)
    """

    def __init__(
        self,
        circuit: Circuit,
        params: ArrayLike,
        noise: Noise | None = None,
        *,
        condition: Sequence[str] = (),
        training_labels: ArrayLike | None = None,
        provenance: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(circuit, params, noise)
        self.condition = tuple(condition)
        self.training_labels = (
            None if training_labels is None else self.noise_map.as_points(training_labels)
        )
        self.provenance = dict(provenance or {})

    def __repr__(self) -> str:
        condition = f", condition {list(self.condition)}" if self.condition else ""
        return f"<Generator on {self.qubits} qubits: {self.circuit}, noise {self.noise}{condition}>"

    def with_params(
        self, params: ArrayLike, circuit: Circuit | None = None, noise: Noise | None = None
    ) -> Self:
        generator = super().with_params(params, circuit, noise)
        generator.condition, generator.training_labels = self.condition, self.training_labels
        return generator

    def sample(self, size: int, *, seed: int | None = None, category: Any = None) -> Ensemble:
        """Draw `size` states. They are evaluated on demand, so a large sample costs little.

        With categories, `category` selects one; without it, all are equally likely. A conditioned
        generator replaces each draw that its training labels do not cover by a training label.
        """
        size = _checks.validate_integer("size", size, 1, _checks.MAX_STATES)
        distributions = self.noise_map.distributions
        if category is not None:
            distributions = (distributions[self.noise_map.get_category_index(category)],)
        rng = _checks.create_rng(seed)
        draws = np.array([distribution.draw_values(size, rng) for distribution in distributions])
        points = draws[rng.randint(len(draws), size=size), np.arange(size)].reshape(size, -1)
        if self.training_labels is not None:
            uncovered = ~self._is_covered(points)
            indices = rng.randint(len(self.training_labels), size=uncovered.sum())
            points[uncovered] = self.training_labels[indices]
        samples = self.states(points, extrapolate=True)
        samples.provenance["seed"] = None if seed is None else int(seed)
        return samples

    def states(self, xs: ArrayLike, *, extrapolate: bool = False) -> Ensemble:
        """Return the states at the noise values `xs`, labelled with `"noise"`."""
        points = self._validate_points(xs, extrapolate)
        parts = [
            (indices, CircuitBatch(self, category, self.compute_inputs(points[indices], category)))
            for category, indices in self.noise_map.group_by_category(points).items()
        ]
        labels = {"noise": points[:, 0] if points.shape[1] == 1 else points}
        labels |= dict(zip(self.condition, points.T, strict=False))
        if (names := self.noise_map.names) is not None:
            labels["category"] = np.array(names)[self.noise_map.locate_points(points)[0]]
        return Ensemble(parts, labels, provenance={"origin": "generator"})

    def apply(
        self, params: ArrayLike, noise: ArrayLike, *, extrapolate: bool = False
    ) -> "TracedStates":  # quoted, since `jax.vmap` evaluates annotations
        """Return the states of this circuit at `params` and `noise`, as a pure JAX function.

        It works under `jit`, `grad`, `jacfwd`, `vmap` and `scan`, in both arguments. The result
        has the precision of `params`, and no JAX setting is changed.

        Args:
            params: An array with the shape of `self.params`.
            noise: Raw noise values, as for `states`. A scalar gives one state.
            extrapolate: Accept noise values outside the trained range. Traced values cannot be
                checked, so they are always accepted; see `is_extrapolation`.

        Examples:
            >>> import jax, tnreupload as tnr
            >>> generator = Generator(tnr.Reuploading(layers=1), np.zeros((1, 1, 3)))
            >>> def compute_magnetization(x):  # cos(x)
            ...     return generator.apply(generator.params, x).expectation("Z")[0]
            >>> round(float(jax.grad(compute_magnetization)(np.pi / 6)), 4)
            -0.5
        """
        from .states.traced import TracedStates  # imports JAX

        array = self.to_traceable_params(params)
        points = self.noise_map.reshape_to_points("noise", to_jax_array("noise", noise))
        if not _checks.has_tracers(noise):
            self._validate_points(noise, extrapolate)
        features = self.compute_features_at(match_precision(points, array))
        return TracedStates(self.build_gate_grid(features, array))

    def to_quimb(self, x: ArrayLike, *, extrapolate: bool = False) -> Any:
        """Return the quimb `Circuit` for one noise value, up to a global phase."""
        return self._decompose_at(x, extrapolate).to_quimb()

    def to_qasm(self, x: ArrayLike, *, extrapolate: bool = False) -> str:
        """Return OpenQASM 2 for one noise value, with `u3` and `cx` only. Qubit n is `q[n]`."""
        return self._decompose_at(x, extrapolate).to_qasm()

    def to_qiskit(self) -> Any:
        """Return one parametrised Qiskit circuit for all noise values. Bind a row of `angles`.

        Qubit n is Qiskit's qubit n. Qiskit prints it, and indexes vectors, in reversed order.
        """
        return self._gate_list_template.to_qiskit()

    def angles(self, xs: ArrayLike, *, extrapolate: bool = False) -> Float[np.ndarray, "x angle"]:
        """Return one row for each noise value, in the order of `to_qiskit().parameters`."""
        points = self._validate_points(xs, extrapolate)
        _memory.check_available_memory(
            _EXPORT_BYTES_PER_GATE_ELEMENT * len(points) * self.grid_template.gates.size,
            f"`angles` of {len(points)} values",
            "Pass fewer values at a time.",
        )
        return self.circuit.decompose_gates(self, points).angles.reshape(len(points), -1)

    @property
    def resources(self) -> Resources:
        """The CNOT count, two-qubit depth and parameter count of the exported circuit."""
        return self._gate_list_template.count_resources(self.params.size)

    def is_extrapolation(self, xs: ArrayLike) -> Bool[np.ndarray, " x"]:
        """Return, for each noise value, whether the generator accepts it only as extrapolation."""
        points = self.noise_map.as_points(xs)
        is_bounded = bool(self.condition) or self.circuit.series_degree is not None
        return is_bounded & (self.noise_map.locate_points(points)[1] | ~self._is_covered(points))

    @functools.cached_property
    def _gate_list_template(self) -> GateList:
        return self.circuit.decompose_gates(self, self.noise_map.central_point)

    def _is_covered(self, points: Points) -> Bool[np.ndarray, " batch"]:
        if self._coverage is None:
            return np.ones(len(points), bool)
        return self._coverage.contains_points(self.noise_map.distributions[0].to_standard(points))

    @functools.cached_property
    def _coverage(self) -> Coverage | None:
        if self.training_labels is None:
            return None
        inputs = self.noise_map.distributions[0].to_standard(self.training_labels)
        return Coverage(inputs, self.circuit.series_degree or 0)

    def _decompose_at(self, x: ArrayLike, extrapolate: bool) -> GateList:
        points = self._validate_points(x, extrapolate)
        if len(points) != 1:
            raise ValueError(f"`x` holds {len(points)} noise values. Pass one, or use `angles`.")
        return self.circuit.decompose_gates(self, points)

    def _validate_points(self, xs: ArrayLike, extrapolate: bool) -> Points:
        points = self.noise_map.as_points(xs)
        if extrapolate or not (rejected := points[self.is_extrapolation(points)]).size:
            return points
        subject = f"The {' and '.join(self.condition) or 'noise'} value"
        if self.noise_map.locate_points(rejected[:1])[1][0]:
            cause = f"{self.noise}. Use a value inside it"
        else:
            cause = (
                "because the training labels do not determine the model there. Train with labels "
                "around that value or with a lower `degree`"
            )
        raise ValueError(
            f"{subject} {rejected[0].squeeze().tolist()} is outside the trained range, {cause}, or "
            "pass `extrapolate=True`."
        )
