"""The result of an evaluation, and its text form."""

import dataclasses
import textwrap
from collections.abc import Mapping
from typing import Any

import numpy as np
from jaxtyping import Float

_LINE_WIDTH = 80

type Statistic = float | list[float]
"""One number, or one for each position of a profile."""


@dataclasses.dataclass(frozen=True)
class Comparison:
    """The mean of one observable over the samples, and over the held-out states.

    Each value is a number, or for a profile a list with one entry for each of `positions`.

    Attributes:
        samples: The mean over samples.
        samples_error: Its standard error; `None` for a single state.
        samples_count: The number of samples in the mean.
        held_out: The mean over held-out states.
        held_out_error: Its standard error, as if the states were drawn at random.
        held_out_count: The number of held-out states in the mean.
        positions: Distances for a correlation, cuts for the entropy, and otherwise `None`.
    """

    samples: Statistic
    samples_error: Statistic | None
    samples_count: int
    held_out: Statistic
    held_out_error: Statistic | None
    held_out_count: int
    positions: list[int] | None = None

    @classmethod
    def from_values(
        cls,
        samples: Float[np.ndarray, "sample ..."],
        held_out: Float[np.ndarray, "held_out ..."],
        positions: list[int] | None = None,
    ) -> Comparison:
        """Summarise values that have one row for each state."""
        return cls(*_summarize_values(samples), *_summarize_values(held_out), positions)


@dataclasses.dataclass(frozen=True, repr=False)
class Report:
    """How close samples are to held-out states. Every distance uses the cost 1 - |<a|b>|.

    Attributes:
        qubits: The number of qubits.
        samples: The number of samples.
        held_out: The number of held-out states. It is 0 for a run on a dataset of one state, whose
            samples are compared with that training state.
        wasserstein: W between them, with the exact plan.
        constant_baseline: The W of always returning the best single held-out state.
        training_baseline: The W of replaying the training set; `None` if that was not given.
        nearest: The mean cost from a sample to its nearest held-out state.
        worst_nearest: The largest such cost.
        spread: The mean cost between samples over the same for the held-out states. It should be
            near 1. `None` if there is one sample, or the held-out states do not differ.
        excess_energy: The mean energy per site of a sample above its nearest held-out state,
            under that state's Hamiltonian. `None` if the Hamiltonian is unknown.
        observables: A `Comparison` for each observable, by name.
        verdict: The interpretation of the distances and, outside a run, a remedy.
        notes: Any overlap with the training set, the sampling floor, and the observables' method.
    """

    qubits: int
    samples: int
    held_out: int
    wasserstein: float
    constant_baseline: float
    training_baseline: float | None
    nearest: float
    worst_nearest: float
    spread: float | None
    excess_energy: float | None
    observables: dict[str, Comparison]
    verdict: str
    notes: list[str]

    def to_dict(self) -> dict[str, Any]:
        """Return the attributes as values that JSON can hold, under the same names."""
        return dataclasses.asdict(self)

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Report:
        """Invert `to_dict`. Further keys, such as those that `run` adds, are ignored."""
        fields = {field.name: values[field.name] for field in dataclasses.fields(cls)}
        fields["observables"] = {k: Comparison(**v) for k, v in values["observables"].items()}
        return cls(**fields)

    def __repr__(self) -> str:
        return (
            f"<Report: W {self.wasserstein:.2e}, constant baseline {self.constant_baseline:.2e}, "
            f"{self._format_sizes()}>"
        )

    def __str__(self) -> str:
        paragraphs = [
            [f"{self._format_sizes()} on {self.qubits} qubits"],
            self._format_distances(),
            self._format_observables(),
            [textwrap.fill(self.verdict, _LINE_WIDTH)],
            [textwrap.fill(note, _LINE_WIDTH) for note in self.notes],
        ]
        return "\n\n".join("\n".join(lines) for lines in paragraphs)

    def _format_sizes(self) -> str:
        reference = f"{self.held_out} held-out states" if self.held_out else "the training state"
        return f"{self.samples} samples against {reference}"

    def _format_distances(self) -> list[str]:
        rows = [
            ("Wasserstein distance W", self.wasserstein, ".2e"),
            ("constant baseline", self.constant_baseline, ".2e"),
            ("training baseline", self.training_baseline, ".2e"),
            ("nearest state, mean", self.nearest, ".2e"),
            ("nearest state, worst", self.worst_nearest, ".2e"),
            ("spread", self.spread, ".3f"),
            ("excess energy per site", self.excess_energy, ".2e"),
        ]
        return [f"{name:<26}{value:{spec}}" for name, value, spec in rows if value is not None]

    def _format_observables(self) -> list[str]:
        rows = [("observable", " samples", " held out" if self.held_out else " training")]
        for name, comparison in self.observables.items():
            rows += [
                (
                    label,
                    _format_mean(comparison.samples, comparison.samples_error, index),
                    _format_mean(comparison.held_out, comparison.held_out_error, index),
                )
                for label, index in _select_rows(name, comparison.positions).items()
            ]
        return [f"{label:<32}{samples:<26}{held_out}" for label, samples, held_out in rows]


def _select_rows(name: str, positions: list[int] | None) -> dict[str, int]:
    """Return the label and index of each printed row: the central cut, or the extreme distances."""
    if positions is None:
        return {name: 0}
    if name == "entropy":
        return {f"{name}, cut {positions[len(positions) // 2]}": len(positions) // 2}
    return {f"{name}, distance {positions[index]}": index for index in (0, -1)}


def _summarize_values(
    values: Float[np.ndarray, "state ..."],
) -> tuple[Statistic, Statistic | None, int]:
    """Return the mean over states, its standard error and the number of states."""
    count = len(values)
    error = (values.std(0, ddof=1) / np.sqrt(count)).tolist() if count > 1 else None
    return values.mean(0).tolist(), error, count


def _format_mean(mean: Statistic, error: Statistic | None, index: int) -> str:
    text = f"{np.ravel(mean)[index]: z.6f}"
    return text if error is None else f"{text} +- {np.ravel(error)[index]:.6f}"
