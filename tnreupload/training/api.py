"""The entry points of training."""

import dataclasses
import numbers
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from .. import _checks
from ..circuits.base import Circuit, Requirements
from ..circuits.model import Model
from ..circuits.noise_encoding import Noise, NoiseMap
from ..generator import Generator
from ..loss.execution import enable_training_numerics
from ..states import compression
from ..states.ensemble import Ensemble
from ..states.representations import DEFAULT_TOLERANCE
from . import checkpointing, config, initialization, resource_estimation
from .config import DEFAULT_DRAW_COUNT, MAX_TRAINING_STATES, FitOptions, TransportOptions
from .custom_objective import CustomObjective, ObjectiveFunction
from .data_analysis import TrainingSet, extract_labels, validate_data
from .loop import Trainer, run_training_loop
from .objective import Objective
from .optimizers import MetricLBFGS, OptaxOptimizer, Optimizer
from .resource_estimation import Estimate
from .results import Callback, FitResult, SnapshotStore, Step, Stop
from .schedule import Schedule
from .spread import restore_spread
from .state import TrainingState
from .transport_objective import TransportObjective


def fit(
    data: Ensemble | Mapping[Any, Ensemble],
    *,
    circuit: Circuit | None = None,
    noise: Noise | None = None,
    condition: str | Sequence[str] | None = None,
    steps: int | None = None,
    seed: int | None = 0,
    callbacks: Sequence[Callback] = (),
    optimizer: Any = None,
    transport: str = "sinkhorn",
    regularization: float | None = None,
    cost: str = "log",
    draws: str = "quantiles",
    start: str | Generator = "data",
    progress: bool | None = None,
    checkpoint: SnapshotStore | None = None,
    max_cnot_depth: int | None = None,
    max_cnot_count: int | None = None,
    target_error: float | None = None,
) -> FitResult:
    """Train a generator whose states are distributed like the data.

    Without `condition`, only the states count: not their labels, and not their order. Ctrl-C
    returns the best generator so far.

    Args:
        data: The states, or a dict of them by category.
        circuit: `Staircase()` by default, which adds layers until one gains less than 10%.
        noise: A distribution, or a dict of disjoint `Uniform` for categories. By default it is
            the circuit's own, with as many dimensions as the data fills.
        condition: One or more labels. States are paired with their labels and not by transport,
            and the labels become the generator's input.
        steps: The step limit, over all depths. By default a work budget applies; with an
            `optimizer`, 1000 steps.
        seed: The same seed gives the same result.
        callbacks: Functions that receive each `Step`, and return `True` to stop.
        optimizer: Any optax optimiser, which then acts on the parameters as stored. The default
            is L-BFGS, preconditioned by the Fubini-Study metric.
        transport: `"sinkhorn"` or `"exact"` plans.
        regularization: Sinkhorn's entropy weight, in units of the cost. By default it decreases
            to zero over the first plans.
        cost: `"log"` for -log|overlap|, or the paper's `"linear"` 1 - |overlap|.
        draws: Train on the noise's `"quantiles"`, or on `"fresh"` draws: for each step with an
            `optimizer`, and for each round without.
        start: `"data"`, `"random"`, or a generator to continue from. With `condition`, its range
            becomes that of the new labels; without a `circuit` it may then also grow.
        progress: Whether to show a progress bar. By default, only on a terminal.
        checkpoint: A `Checkpoint`, which is updated each round and resumed from if it exists.
        max_cnot_depth: A hard limit on `resources.depth`. A `Staircase` without a layout of its
            own gets the one that is best within the limits.
        max_cnot_count: A hard limit on `resources.cnots`.
        target_error: Train and grow until `wasserstein` is at most this, in place of the default
            goal and work budget. If it is missed, `stop` says why.

    Examples:
        >>> import tnreupload as tnr
        >>> result = fit(tnr.datasets.ring(64, sampling="quantiles"))
        >>> result.wasserstein < result.constant_baseline / 1000
        True
    """
    limits = max_cnot_depth, max_cnot_count, target_error
    options = FitOptions(steps, seed, callbacks, optimizer, draws, progress, *limits)
    transport_options = TransportOptions(transport, regularization, cost)
    if not isinstance(start, Generator):
        _checks.validate_choice("start", start, ("data", "random"))
    if checkpoint is not None and not hasattr(checkpoint, "store"):
        raise TypeError(f"`checkpoint` must be a Checkpoint(path), got {checkpoint!r}.")
    ensembles = validate_data(data)
    names = _validate_condition(condition, ensembles, noise, draws)
    provenance = options.to_dict() | vars(transport_options)
    provenance["start"] = start if isinstance(start, str) else "generator"
    with enable_training_numerics() as compile_times:
        objective, trainer, template = _prepare_fit(
            ensembles, circuit, noise, names, start, options, transport_options
        )
        state = None
        if checkpoint is not None:
            identity = [[states.parts for states in ensembles.values()], start, provenance]
            trainer, state = _attach_checkpoint(checkpoint, identity, trainer, template, options)
        state = state or initialization.initialize_state(
            template, start, trainer.schedule, objective, options.seed
        )
        state, stop = _train_with_progress(state, trainer, options)
        provenance["data"] = [states.provenance for states in ensembles.values()]
        distances: tuple[float | None, float | None] = None, None
        try:
            if stop is not Stop.INTERRUPTED:
                state, stop, distance = _finalize_fit(state, stop, objective, trainer)
                distances = distance, objective.baseline
        except KeyboardInterrupt:
            stop = Stop.INTERRUPTED
    return _build_result(state, stop, provenance, sum(compile_times), distances)


def fit_objective(
    objective: ObjectiveFunction,
    *,
    qubits: int,
    circuit: Circuit | None = None,
    noise: Noise | None = None,
    size: int = DEFAULT_DRAW_COUNT,
    steps: int | None = None,
    seed: int | None = 0,
    callbacks: Sequence[Callback] = (),
    optimizer: Any = None,
    draws: str = "quantiles",
    start: str | Generator = "random",
    progress: bool | None = None,
) -> FitResult:
    """Train a generator to minimise a differentiable function of its states.

    The options that `fit` also has mean the same here. A `Staircase` has complex gates unless
    you ask for real ones.

    Args:
        objective: `objective(states, noise)`, written with `jax.numpy`. It gets `TracedStates`
            and their raw noise values, and returns one real number, or one for each state.
        qubits: The number of qubits.
        size: The number of noise values in a step, for each category.
        start: `"random"`, or a generator to continue from.

    Examples:
        >>> result = fit_objective(lambda states, noise: -states.expectation("X"), qubits=1)
        >>> result.generator.states([0.5]).expectation("X").round(6).tolist()
        [1.0]
    """
    options = FitOptions(steps, seed, callbacks, optimizer, draws, progress)
    if not callable(objective):
        raise TypeError(f"`objective` must be a function of (states, noise), got {objective!r}.")
    qubits = _checks.validate_integer("qubits", qubits, 1, _checks.MAX_QUBITS)
    size = _checks.validate_integer("size", size, 1, MAX_TRAINING_STATES)
    if not isinstance(start, Generator):
        _checks.validate_choice("start", start, ("random",))
    circuit = initialization.select_circuit(circuit, start, qubits)
    noise_map = initialization.select_noise(noise, start)
    noise_map = noise_map or NoiseMap.from_noise(circuit.default_noise)
    if circuit.layers is not None:
        estimate(qubits, circuit).require()
    requirements, points = initialization.derive_custom_requirements(
        qubits, circuit, noise_map, size, has_fresh_draws=draws == "fresh"
    )
    with enable_training_numerics() as compile_times:
        custom_objective = CustomObjective(objective, points, config.DEFAULT_CONFIG)
        trainer = _build_trainer(custom_objective, circuit, requirements, options)
        template = initialization.create_template(circuit, requirements, start)
        state = initialization.initialize_state(
            template, start, trainer.schedule, None, options.seed
        )
        state, stop = _train_with_progress(state, trainer, options)
    provenance = options.to_dict() | {"objective": "function"}
    return _build_result(state, stop, provenance, sum(compile_times))


def estimate(data: Ensemble | int, circuit: Circuit | None = None) -> Estimate:
    """Return the memory and work of a fit, from cotengra's plan, without running it.

    Args:
        data: The training states; or a number of qubits, for 100 states of a smooth family.
        circuit: The circuit. A `Staircase` with open depth is estimated at four layers.

    Examples:
        >>> estimate(100).route
        'columns'
    """
    bond, state_count, is_real = resource_estimation.TYPICAL_BOND, 100, True
    if isinstance(data, numbers.Integral):
        qubits = _checks.validate_integer("data", data, 1, _checks.MAX_QUBITS)
    else:
        ensembles = list(validate_data(data).values())
        batches = [batch for ensemble in ensembles for _, batch in ensemble.parts]
        bond = max(getattr(batch, "bond_dimension", bond) for batch in batches)
        qubits, state_count = ensembles[0].qubits, sum(map(len, ensembles))
        is_real = all(compression.is_real(ensemble[[0, -1]]) for ensemble in ensembles)
    circuit = initialization.select_circuit(circuit, None, qubits)
    requirements = Requirements(qubits, NoiseMap.from_noise(circuit.default_noise), 0, is_real)
    model = Model(*circuit.get_initial_circuit().create_zero_params(requirements))
    layer_count = circuit.layers or resource_estimation.TYPICAL_LAYER_COUNT
    return resource_estimation.estimate_resources(model, layer_count, bond, state_count)


def _validate_condition(
    condition: Any, ensembles: Mapping[Any, Ensemble], noise: Noise | None, draws: str
) -> tuple[str, ...]:
    names = (condition,) if isinstance(condition, str) else tuple(condition or ())
    if names:
        if None not in ensembles or noise is not None or draws == "fresh":
            raise ValueError(
                "`condition` replaces the noise. Omit categories, `noise` and `draws`."
            )
        extract_labels(ensembles[None], names)
    return names


def _prepare_fit(
    ensembles: Mapping[Any, Ensemble],
    requested: Circuit | None,
    noise: Noise | None,
    condition: tuple[str, ...],
    start: str | Generator,
    options: FitOptions,
    transport_options: TransportOptions,
) -> tuple[TransportObjective, Trainer, Generator]:
    """Analyse the data. Return the objective, the trainer and the first generator's template."""
    first = next(iter(ensembles.values()))
    circuit = initialization.select_circuit(requested, start, first.qubits)
    noise_map = None if condition else initialization.select_noise(noise, start)
    ensembles = initialization.order_categories(ensembles, noise_map)
    if circuit.layers is not None:
        estimate(first, circuit).require()  # before the analysis, which takes time
    rng = _checks.create_rng(options.seed, 4)
    sets = {name: TrainingSet.from_ensemble(states, rng) for name, states in ensembles.items()}
    if condition:
        requirements, draws = initialization.derive_conditioned_requirements(sets[None], condition)
    else:
        requirements, draws = initialization.derive_transport_requirements(
            sets, circuit, noise_map, start
        )
    requirements = dataclasses.replace(requirements, **options.cnot_limits)
    if not isinstance(start, Generator):
        circuit = circuit.select_layout(requirements)
    template = initialization.create_template(circuit, requirements, start, condition, draws[0])
    if options.cnot_limits:
        initialization.check_cnot_limits(circuit, template, requirements)
        if circuit.layers is not None:
            estimate(first, circuit).require()  # segments have more rows than layers
    if requested is None and template.noise_map != requirements.noise_map:
        circuit = circuit.get_extensible_circuit()
    objective = TransportObjective(
        tuple(sets.values()),
        requirements.noise_map,
        draws,
        bool(condition),
        transport_options,
        config.DEFAULT_CONFIG,
    )
    radius = max(data.manifold.radius for data in objective.sets)
    return objective, _build_trainer(objective, circuit, requirements, options, radius), template


def _build_trainer(
    objective: Objective,
    circuit: Circuit,
    requirements: Requirements,
    options: FitOptions,
    radius: float = 0.0,
) -> Trainer:
    tuning = config.DEFAULT_CONFIG
    optimizer: Optimizer = MetricLBFGS(tuning)
    if options.optimizer is not None:
        optimizer = OptaxOptimizer(options.optimizer, tuning)
    schedule = Schedule(
        circuit,
        requirements,
        options.steps,
        objective.baseline,
        optimizer.is_monotonic,
        tuning,
        options.target_error,
        radius,
    )
    has_fresh_draws = options.draws == "fresh"
    return Trainer(objective, optimizer, schedule, options.seed, has_fresh_draws, options.callbacks)


def _attach_checkpoint(
    checkpoint: SnapshotStore,
    identity: list[Any],
    trainer: Trainer,
    template: Generator,
    options: FitOptions,
) -> tuple[Trainer, TrainingState | None]:
    """Return a trainer that saves to the checkpoint, and the state to resume from, if any."""
    identity = [*identity, trainer.schedule.circuit, template, template.condition]
    if template.condition:
        assert isinstance(trainer.objective, TransportObjective)
        identity.append(trainer.objective.draws)
    if options.optimizer is not None:
        identity.append(checkpointing.trace_optimizer(options.optimizer, options.steps or 0))
    fingerprint = checkpointing.compute_fingerprint(identity)
    snapshot = checkpoint.load(fingerprint)
    trainer = dataclasses.replace(
        trainer, save_state=lambda state: checkpoint.store(fingerprint, state.to_snapshot())
    )
    if snapshot is None:
        return trainer, None
    return trainer, checkpointing.restore_state(snapshot, trainer, template)


def _train_with_progress(
    state: TrainingState, trainer: Trainer, options: FitOptions
) -> tuple[TrainingState, Stop]:
    disable = None if options.progress is None else not options.progress
    with tqdm(total=options.steps, unit="step", desc="fit", disable=disable, leave=False) as bar:

        def update_bar(step: Step) -> None:
            bar.set_postfix_str(f"layers {step.layers}, loss {step.loss:.2e}", refresh=False)
            bar.update(step.step - bar.n)

        callbacks = update_bar, *trainer.callbacks
        return run_training_loop(state, dataclasses.replace(trainer, callbacks=callbacks))


def _finalize_fit(
    state: TrainingState, stop: Stop, objective: TransportObjective, trainer: Trainer
) -> tuple[TrainingState, Stop, float]:
    """Correct the spread of a converged transport fit, and measure its distance to the data."""
    target = trainer.schedule.target_error
    is_shrunk = objective.noise_map.dims > 1 and not objective.is_paired and target is None
    if is_shrunk and trainer.optimizer.is_monotonic and stop is not Stop.CALLBACK:
        stages = tuple(restore_spread(stage, objective.sets) for stage in state.stages)
        state = dataclasses.replace(state, stages=stages)
    distance = objective.compute_distance(state.stages[-1])
    if target is not None and stop is Stop.CONVERGED and distance > target:
        stop = Stop.STALLED
    if distance >= max(objective.baseline, DEFAULT_TOLERANCE):
        warnings.warn(Stop.NO_BETTER_THAN_CONSTANT.value, stacklevel=3)
        if stop not in (Stop.CALLBACK, Stop.NOT_FINITE, Stop.OUT_OF_MEMORY, Stop.CNOT_LIMIT):
            stop = Stop.NO_BETTER_THAN_CONSTANT
    return state, stop, distance


def _build_result(
    state: TrainingState,
    stop: Stop,
    provenance: dict[str, Any],
    compile_seconds: float,
    distances: tuple[float | None, float | None] = (None, None),
) -> FitResult:
    for stage in state.stages:
        stage.provenance = {"origin": "fit", **provenance, "stop": stop.name}
    losses, depths = np.array(state.losses), np.array(state.depths, int)
    return FitResult(
        state.stages[-1], state.stages, losses, depths, stop, *distances, compile_seconds
    )
