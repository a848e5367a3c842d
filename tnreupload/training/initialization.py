"""From the user's arguments to the objective and the first training state."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .. import _checks, _memory
from ..circuits import coverage
from ..circuits.base import ADD_LAYER, Circuit, Requirements, validate_circuit
from ..circuits.noise_encoding import Noise, NoiseMap, Points, count_terms
from ..circuits.staircase import Staircase
from ..generator import Generator
from ..states import compression
from .config import DEFAULT_DRAW_COUNT
from .data_analysis import TrainingSet, compute_label_range, extract_labels
from .schedule import Schedule
from .state import TrainingState
from .transport_objective import TransportObjective

_MAX_DRAW_COUNT = 1000
_DRAWS_PER_TERM = 10, 25
"""With fewer draws, a series oscillates between them: in one noise dimension, and in several."""
_MAX_CONDITION_DEGREES = 10, 6
"""The default degree of a conditioned fit, at most: for one label, and for several."""
_MAX_CUSTOM_DEGREE = 4
_MIN_CANDIDATE_STEP_COUNT = 150


def select_circuit(circuit: Any, start: Any, qubits: int) -> Circuit:
    """Return the circuit to train, after checking that a `start` generator can grow into it."""
    if not isinstance(start, Generator):
        return Staircase() if circuit is None else validate_circuit(circuit)
    if start.qubits != qubits:
        raise ValueError(f"`start` has {start.qubits} qubits, but this fit has {qubits}.")
    circuit = start.circuit if circuit is None else validate_circuit(circuit)
    circuit.check_initial_model(start)
    return circuit


def select_noise(noise: Noise | None, start: Any) -> NoiseMap | None:
    """Return the noise that `noise` or a `start` generator prescribes, if any."""
    if not isinstance(start, Generator):
        return None if noise is None else NoiseMap.from_noise(noise)
    if noise not in (None, start.noise):
        raise ValueError(f"`noise` is {noise}, but `start` has {start.noise}. Omit `noise`.")
    return start.noise_map


def order_categories[T](data: Mapping[Any, T], noise_map: NoiseMap | None) -> dict[Any, T]:
    """Return the data in the order of the noise's categories, which must be the same."""
    names = list(data) if noise_map is None else list(noise_map.names or [None])
    if set(names) != set(data):
        raise ValueError(
            f"`data` has the categories {[n for n in data if n is not None]}, but the noise has "
            f"{[n for n in names if n is not None]}. Use dicts with the same keys, or neither."
        )
    return {name: data[name] for name in names}


def derive_transport_requirements(
    sets: Mapping[Any, TrainingSet], circuit: Circuit, noise_map: NoiseMap | None, start: Any
) -> tuple[Requirements, tuple[Points, ...]]:
    """Choose the noise, the degree and the draws from the manifold of the data."""
    members = list(sets.values())
    if noise_map is None:
        dims = min(max(data.manifold.dims for data in members), circuit.max_noise_dims)
        names = None if None in sets else list(sets)
        template = circuit.default_noise
        if names is None:
            template = circuit.select_noise(members[0].states.qubits, members[0].manifold.radius)
        noise_map = NoiseMap.from_template(template, names, dims)
    degrees, flags = zip(
        *(data.manifold.select_degree(noise_map.dims) for data in members), strict=True
    )
    qubits, is_real = members[0].states.qubits, all(data.is_real for data in members)
    requirements = Requirements(qubits, noise_map, max(degrees), is_real, all(flags))
    resolved = start.circuit if isinstance(start, Generator) else circuit
    degree = resolved.create_zero_params(requirements)[0].series_degree
    min_count = DEFAULT_DRAW_COUNT
    # Evenly spaced data needs one draw for each state. More would have to share their partners.
    if degree is not None and not requirements.is_smooth:
        term_count = count_terms(degree, noise_map.dims)
        min_count = max(min_count, term_count * _DRAWS_PER_TERM[noise_map.dims > 1])
    # A multiple of the number of states keeps exact plans sparse.
    sizes = [len(data.states) for data in members]
    counts = [min(size * math.ceil(min_count / size), _MAX_DRAW_COUNT) for size in sizes]
    return requirements, noise_map.compute_quantiles(counts)


def derive_conditioned_requirements(
    data: TrainingSet, names: Sequence[str]
) -> tuple[Requirements, tuple[Points, ...]]:
    """Use the labels as the draws, with the highest degree that they determine."""
    labels, noise_map = extract_labels(data.states, names), compute_label_range(data.states, names)
    _memory.check_available_memory(
        64.0 * len(labels) ** 2, f"A conditioned fit of {len(labels)} states", "Use fewer states."
    )
    inputs = np.unique(noise_map.distributions[0].to_standard(labels), axis=0)
    varying_count = np.count_nonzero(np.ptp(inputs, axis=0))
    degree = coverage.select_degree(inputs, _MAX_CONDITION_DEGREES[int(varying_count > 1)])
    return Requirements(data.states.qubits, noise_map, degree, data.is_real), (labels,)


def derive_custom_requirements(
    qubits: int, circuit: Circuit, noise_map: NoiseMap, size: int, has_fresh_draws: bool
) -> tuple[Requirements, tuple[Points, ...]]:
    """Choose a degree that `size` quantiles determine up to the ends of the noise range."""
    draws, degree = (
        noise_map.compute_quantiles([size] * noise_map.category_count),
        _MAX_CUSTOM_DEGREE,
    )
    inputs = np.unique(noise_map.distributions[0].to_standard(draws[0]), axis=0)
    if not has_fresh_draws:
        degree = coverage.select_degree(inputs, degree)
        if circuit.series_degree and np.ptp(noise_map.distributions[0].get_bounds(), axis=0).all():
            probes = coverage.list_probe_points(inputs) if size > 1 else inputs + 1
            leverage = coverage.compute_leverage(inputs, probes, circuit.series_degree)
            if leverage.max() > coverage.MAX_LEVERAGE:
                raise ValueError(
                    f"size={size} noise values do not determine a series of "
                    f"degree={circuit.series_degree} over the whole range. Raise `size`, lower "
                    "`degree`, or pass draws='fresh'."
                )
    return Requirements(qubits, noise_map, degree), draws


def create_template(
    circuit: Circuit,
    requirements: Requirements,
    start: str | Generator,
    condition: Sequence[str] = (),
    labels: Points | None = None,
) -> Generator:
    """Return the generator whose shape training starts with: `start`, or zero parameters."""
    labels = np.unique(labels, axis=0) if labels is not None and condition else None
    if isinstance(start, Generator):
        if requirements.is_real is False and np.isrealobj(start.grid_template.gates):
            raise ValueError("`start` has real gates, but the data is complex. Use start='data'.")
        if start.noise_map.dims != requirements.noise_map.dims or (
            condition and start.noise_map.names
        ):
            raise ValueError(
                f"`start` has the noise {start.noise}, unlike `condition` {condition}."
            )
        circuit, params, noise = start.circuit, start.params, start.noise
    else:
        initial = circuit.get_initial_circuit() if start == "data" else circuit
        circuit, params = initial.create_zero_params(requirements)
        noise = requirements.noise_map.to_noise()
    return Generator(circuit, params, noise, condition=condition, training_labels=labels)


def initialize_state(
    template: Generator,
    start: str | Generator,
    schedule: Schedule,
    objective: TransportObjective | None,
    seed: int | None,
) -> TrainingState:
    """Return the first state. A start from the data or on a new range has a warmup."""
    circuit, requirements, rng = (
        schedule.circuit,
        schedule.requirements,
        _checks.create_rng(seed, 3),
    )
    if objective is not None and start == "data":
        is_real = np.isrealobj(template.grid_template.gates)
        central_states = [
            compression.compress_separately(state, 1e-8, is_real).sites
            for state in objective.central_states
        ]
        generators = circuit.initialize_params(template, central_states, rng)
    elif objective is not None and template.noise_map != requirements.noise_map:
        generators = circuit.adapt_to_input_range(template, requirements)
    else:
        generator = (
            circuit.initialize_params(template, None, rng)[0] if start == "random" else template
        )
        return TrainingState(generator, generator)
    step_count = schedule.config.warmup_step_fraction * schedule.count_remaining_steps(0)
    generators = generators[
        : int(np.clip(step_count / _MIN_CANDIDATE_STEP_COUNT, 1, len(generators)))
    ]
    round_count = schedule.config.candidate_round_count if len(generators) > 1 else 1
    candidates = tuple(schedule.create_candidate(each, round_count) for each in generators)
    is_central = schedule.is_central(generators[0])
    return TrainingState(generators[0], generators[0], candidates=() if is_central else candidates)


def check_cnot_limits(circuit: Circuit, template: Generator, requirements: Requirements) -> None:
    """Raise unless the smallest circuit that the options allow is within the CNOT limits."""
    smallest, rng = template, np.random.RandomState(0)
    while smallest.layers < (circuit.layers or 0):
        actions = circuit.list_growth_actions(smallest, requirements)
        grown, params = next(a for a in actions if a.name == ADD_LAYER).apply(smallest, 0.0, rng)
        smallest = smallest.with_params(params, grown)
    if exceeded := requirements.find_exceeded_limit(smallest):
        name, value = exceeded
        raise ValueError(
            f"`{name}` is {getattr(requirements, name)}, but the smallest value that {circuit} "
            f"can meet on {template.qubits} qubits is {value}. Use {name}={value} or more."
        )
