"""The immutable state of a fit, which is also its checkpoint."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..generator import Generator
from .results import Snapshot, Stop


@dataclasses.dataclass(frozen=True)
class Candidate:
    """An initial generator during the warmup.

    Attributes:
        generator: The generator after its rounds so far.
        fractions: The fraction of the data's extent that each of its first rounds fits.
        losses: The loss after each of its rounds.
    """

    generator: Generator
    fractions: tuple[float, ...]
    losses: tuple[float, ...] = ()


@dataclasses.dataclass(frozen=True)
class TrainingState:
    """All that a fit needs to continue. A stage is the training of one size of circuit.

    Attributes:
        generator: The generator in training.
        best_generator: The generator with the lowest loss of any step, for an interrupted fit.
        best_loss: That loss.
        candidates: The initial candidates. Empty once the warmup has ended.
        stages: The accepted generators, one for each depth.
        accepted_loss: The loss of the last of them.
        round_losses: The loss before the current stage and after each of its rounds.
        stage_start_step: The number of steps before the current stage.
        stage_stop: Why the current stage ended. `None` while it runs.
        growth_name: The growth action that began the current stage.
        rejected_growth_names: The actions that failed to improve the last accepted generator.
        needs_restart: Whether the last added layer gained little while far from the data.
        former_stages: The stages before a restart, which return unless it finds a lower loss.
        former_loss: The loss of the last of them.
        damping: The damping at the end of the last stage, which scales new parameters.
        stop: Set if a callback, an interrupt or a non-finite loss has ended the fit.
        losses: The loss after each step.
        depths: The number of layers at each step.
        round_count: The number of rounds, from which each round's random numbers derive.
        work: The work of all rounds.
        last_round_work: The work of the last round.
        objective_state: The objective's state, as values that JSON can hold.
        optimizer_state: What the optimiser carries from one round to the next.
    """

    generator: Generator
    best_generator: Generator
    best_loss: float = math.inf
    candidates: tuple[Candidate, ...] = ()
    stages: tuple[Generator, ...] = ()
    accepted_loss: float = math.inf
    round_losses: tuple[float, ...] = ()
    stage_start_step: int = 0
    stage_stop: Stop | None = None
    growth_name: str = ""
    rejected_growth_names: tuple[str, ...] = ()
    needs_restart: bool = False
    former_stages: tuple[Generator, ...] = ()
    former_loss: float = math.inf
    damping: float = 0.0
    stop: Stop | None = None
    losses: tuple[float, ...] = ()
    depths: tuple[int, ...] = ()
    round_count: int = 0
    work: float = 0.0
    last_round_work: float = 0.0
    objective_state: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    optimizer_state: tuple[np.ndarray, ...] = ()

    def add_stage(self, generator: Generator) -> TrainingState:
        """Return the state with `generator` as its last stage, in place of any as deep."""
        shallower = [stage for stage in self.stages if stage.layers < generator.layers]
        return dataclasses.replace(self, stages=(*shallower, generator))

    def to_snapshot(self) -> Snapshot:
        """Serialise a state that has not stopped. The generator in training comes last."""
        record = dict(vars(self))
        candidates, stages = record.pop("candidates"), record.pop("stages")
        record["former_stages"] = len(self.former_stages)
        generators = [
            *self.former_stages,
            *stages,
            *(candidate.generator for candidate in candidates),
        ]
        generators += [record.pop("best_generator"), record.pop("generator")]
        arrays = {name: np.array(record.pop(name)) for name in ("losses", "depths")}
        arrays |= {f"optimizer{n}": leaf for n, leaf in enumerate(record.pop("optimizer_state"))}
        record["candidates"] = [[candidate.fractions, candidate.losses] for candidate in candidates]
        record["stage_stop"] = self.stage_stop and self.stage_stop.name
        return Snapshot(generators, arrays, record)

    @classmethod
    def from_snapshot(cls, snapshot: Snapshot) -> TrainingState:
        values: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in snapshot.record.items()
        }
        *others, values["best_generator"], values["generator"] = snapshot.generators
        stage_count = len(others) - len(values["candidates"])
        values["stages"] = tuple(others[values["former_stages"] : stage_count])
        values["former_stages"] = tuple(others[: values["former_stages"]])
        values["candidates"] = tuple(
            Candidate(generator, *map(tuple, lists))
            for generator, lists in zip(others[stage_count:], values["candidates"], strict=True)
        )
        values["stage_stop"] = values["stage_stop"] and Stop[values["stage_stop"]]
        arrays = dict(snapshot.arrays)
        values |= {name: tuple(arrays.pop(name).tolist()) for name in ("losses", "depths")}
        values["optimizer_state"] = tuple(arrays[f"optimizer{n}"] for n in range(len(arrays)))
        return cls(**values)
