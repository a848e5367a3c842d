"""What training passes to callbacks, checkpoints and the caller."""

import dataclasses
import enum
import functools
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from jaxtyping import Float, Int

from ..generator import Generator

VERSION_1_KEY = "notes"
"""Only the snapshot records of format version 1 have this key."""


class Stop(enum.Enum):
    """Why training ended. The value is a message for the user."""

    CONVERGED = "The loss reached its goal."
    STALLED = "The loss stopped improving."
    OUT_OF_STEPS = "Training reached the step limit. Raise `steps` to train longer."
    OUT_OF_BUDGET = "Training used its work budget while still improving. Set `steps` to continue."
    OUT_OF_MEMORY = "Layers were still improving the fit, but another would not fit in memory."
    MAX_LAYERS = "Layers were still improving the fit at the automatic depth limit. Set `layers`."
    CNOT_LIMIT = "Another layer would exceed `max_cnot_depth` or `max_cnot_count`."
    NO_BETTER_THAN_CONSTANT = (
        "The fit is no better than the constant baseline: always returning one data state does "
        "as well. Try more steps, more layers or a narrower range of states."
    )
    NOT_FINITE = "The loss became NaN or infinite; the best model is kept. Lower the learning rate."
    CALLBACK = "A callback ended the run."
    INTERRUPTED = "The run was interrupted; the best model so far is kept."


@dataclasses.dataclass(frozen=True, repr=False)
class FitResult:
    """A trained generator, with its training history and its distance to the data.

    Attributes:
        generator: The trained generator.
        stages: The generator at each depth that was trained on all data. The last is `generator`.
        losses: The training cost at each step.
        depths: The number of layers at each step.
        stop: Why training ended.
        wasserstein: W between the generator at its noise quantiles and the training data; the
            mean over categories. `None` for `fit_objective` and for an interrupted run.
        constant_baseline: The same for the best single training state.
        compile_seconds: The time spent on planning and compiling.
    """

    generator: Generator
    stages: tuple[Generator, ...]
    losses: Float[np.ndarray, " step"]
    depths: Int[np.ndarray, " step"]
    stop: Stop
    wasserstein: float | None
    constant_baseline: float | None
    compile_seconds: float

    def __repr__(self) -> str:
        quality = ""
        if self.wasserstein is not None:
            quality = f", W {self.wasserstein:.2e} (constant baseline {self.constant_baseline:.2e})"
        size = f"{self.generator.layers} layers, {len(self.losses)} steps"
        return f"<FitResult: {size}{quality}. {self.stop.value}>"


@dataclasses.dataclass(frozen=True)
class Step:
    """What a callback receives after each step. A callback that returns `True` ends the run.

    Attributes:
        step: The number of steps so far, over all depths.
        loss: The training cost of `generator`.
        layers: The current depth.
    """

    step: int
    loss: float
    layers: int
    _build_generator: Callable[[], Generator] = dataclasses.field(repr=False)

    @functools.cached_property
    def generator(self) -> Generator:
        """The generator at this step, built on demand."""
        return self._build_generator()


type Callback = Callable[[Step], bool | None]


@dataclasses.dataclass(frozen=True)
class Snapshot:
    """A serialised training state: generators, numeric arrays, and values that JSON can hold."""

    generators: list[Generator]
    arrays: dict[str, np.ndarray]
    record: dict[str, Any]


class SnapshotStore(Protocol):
    """Keeps the latest snapshot of one fit, which `fingerprint` identifies."""

    def load(self, fingerprint: str) -> Snapshot | None: ...

    def store(self, fingerprint: str, snapshot: Snapshot) -> None: ...
