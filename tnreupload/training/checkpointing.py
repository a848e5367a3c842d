"""The identity of a fit, and resuming it from a checkpoint."""

import dataclasses
import hashlib
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..circuits.model import Model
from ..generator import Generator
from .loop import Trainer
from .objective import ProblemRequest
from .optimizers import apply_optax_update
from .results import VERSION_1_KEY, Snapshot
from .state import TrainingState

_MAX_MIGRATED_LOSS_RATIO = 10
"""Fresh draws and a new plan change the loss on the same data by less than this factor."""


def compute_fingerprint(*items: Any) -> str:
    """Return a hash of arrays, models, dataclasses, containers and plain values."""
    digest = hashlib.sha256()

    def add_item(item: Any) -> None:
        if isinstance(item, np.ndarray):
            digest.update(f"{item.dtype}{item.shape}".encode())
            digest.update(np.ascontiguousarray(item).data)
        elif isinstance(item, Model):
            add_item([item.circuit, item.params, item.noise_map])
        elif dataclasses.is_dataclass(item):
            # Omitting `None` keeps the hash when a later release adds an option.
            values = (getattr(item, field.name) for field in dataclasses.fields(item))
            add_item([(index, value) for index, value in enumerate(values) if value is not None])
        elif isinstance(item, Mapping):
            add_item(list(item.items()))
        elif isinstance(item, list | tuple):
            digest.update(f"[{len(item)}]".encode())
            for element in item:
                add_item(element)
        else:
            digest.update(f"{item!r},".encode())

    add_item(items)
    return digest.hexdigest()


def trace_optimizer(transformation: Any, step_count: int) -> np.ndarray:
    """Return an optax optimiser's response to fixed inputs, since it has no name or settings.

    The inputs span the fit's steps and many scales, so schedules and clipping show in the result.
    """
    pattern = jnp.cos(jnp.arange(1.0, 9.0)).reshape(2, 1, 2, 2)

    def compute_parabola(point: jax.Array) -> tuple[jax.Array, jax.Array, None]:
        return (point**2).sum() / 2, point, None

    def run_update(state: Any, index: jax.Array) -> tuple[Any, jax.Array]:
        point = jnp.sin(pattern * (index + 1)) * 10 ** (1 - 8 * (0.618 * index % 1))
        loss, gradient, _ = compute_parabola(point)
        terms: Any = [compute_parabola]
        moved, state = apply_optax_update(transformation, terms, point, loss, gradient, state)
        return state, ((moved - point) * pattern).sum()

    indices = jnp.arange(max(step_count, 1), dtype=float)
    with jax.disable_jit(False):
        responses = jax.lax.scan(run_update, transformation.init(pattern), indices)[1]
    return np.asarray(responses, np.float32)


def restore_state(snapshot: Snapshot, trainer: Trainer, template: Generator) -> TrainingState:
    """Return the state in a checkpoint. `template` is the fit's own initial generator.

    Format version 1 holds another training state, and its fingerprint cannot be recomputed. Its
    latest generator begins a new fit, provided that it has the recorded loss on this fit's data.
    """
    if VERSION_1_KEY not in snapshot.record:
        return TrainingState.from_snapshot(snapshot)
    *stages, latest = generators = snapshot.generators
    try:
        trainer.schedule.circuit.check_initial_model(latest)
        for name in "qubits", "noise_map", "condition":
            if getattr(latest, name) != getattr(template, name):
                raise ValueError(f"Its `{name}` is {getattr(latest, name)}.")
        if exceeded := trainer.schedule.requirements.find_exceeded_limit(latest):
            raise ValueError(f"Its circuit exceeds `{exceeded[0]}`.")
        _check_recorded_loss(generators[-2:], snapshot.arrays["losses"], trainer)
    except ValueError as error:
        raise FileExistsError(
            f"`checkpoint` belongs to another fit. {error} Use another path, or delete the file."
        ) from None
    for generator in generators:
        generator.training_labels = template.training_labels
    shallower = tuple(stage for stage in stages if stage.layers < latest.layers)
    return TrainingState(latest, latest, stages=shallower)


def _check_recorded_loss(generators: list[Generator], losses: np.ndarray, trainer: Trainer) -> None:
    """Raise unless one of the generators has about the last recorded loss."""
    request = ProblemRequest(trainer.optimizer.uses_local_chart)
    problems = (trainer.objective.build_problem({}, g, request)[1] for g in reversed(generators))
    limit = _MAX_MIGRATED_LOSS_RATIO * losses[-5:].max() + 1e-9 if losses.size else np.inf
    if not any(problem.initial.loss <= limit for problem in problems):
        raise ValueError(f"Its loss of {losses[-1]:.1e} is not reproduced on `data`.")
