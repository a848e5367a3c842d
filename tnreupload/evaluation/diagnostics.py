"""All text that interprets an evaluation: the verdict, the notes and a run's advice."""

import dataclasses
from collections.abc import Sequence

from ..states.representations import DEFAULT_TOLERANCE
from . import observables
from .duplicates import DUPLICATE_COST
from .model_error import Extrapolation

SUFFICIENT_GAIN = 1000
"""A distance this many times below the constant baseline needs no remedy."""
_LOW_GAIN = 10
"""Below this gain, the floor of random sampling does not explain W."""
_NO_GAIN = 1.01
"""Keeps a constant generator from beating the constant baseline by rounding."""
_MIN_LAYER_GAIN = 1.1
"""A layer helped if it lowered the model error by this factor."""
_GENERALIZATION_GAP = 4
"""A held-out error this many times the training error is due to the data, not to training."""
_ACCEPTED_SPREAD = (0.8, 1.2)

_SIMPLER_DATA = "a narrower range of states"
_STOP_REMEDIES = {
    "out_of_steps": "Training reached its step limit: raise `steps`.",
    "out_of_budget": (
        f"Training used up its work budget: set `steps` to train longer, or use {_SIMPLER_DATA}."
    ),
    "out_of_memory": (
        "The next layer would not fit in memory: provide more memory, or use fewer qubits or "
        f"{_SIMPLER_DATA}."
    ),
    "max_layers": (
        "Training reached the automatic depth limit while layers still helped: set `layers` to "
        "{next_layer_count} or more."
    ),
    "cnot_limit": (
        "The circuit reached its CNOT limit: raise `max_cnot_depth` or `max_cnot_count`, or use "
        f"{_SIMPLER_DATA}."
    ),
    "no_better_than_constant": (
        "Training learnt no variation of the states: use more steps, more layers or "
        f"{_SIMPLER_DATA}."
    ),
    "not_finite": "The loss became NaN or infinite: lower `learning_rate`.",
    "callback": "A callback ended training early.",
    "interrupted": "Training was interrupted.",
}
"""The remedy for each stop reason but "converged" and "stalled", which need the errors."""

ONE_STATE_NOTE = (
    "The dataset has one distinct state, so none is held out. All errors are training errors."
)


@dataclasses.dataclass(frozen=True)
class Distances:
    """The inputs of a verdict. `Report` defines all but `neighbor_gap`.

    Attributes:
        neighbor_gap: The mean cost from a held-out state to the nearest other one.
    """

    wasserstein: float
    constant_baseline: float
    nearest: float
    neighbor_gap: float
    spread: float | None


@dataclasses.dataclass(frozen=True)
class RunOutcome:
    """The inputs of a run's advice.

    Attributes:
        model_errors: The model error at each depth, in increasing depth.
        layer_count: The final depth.
        constant_baseline: The constant baseline of the held-out states.
        held_out_count: The number of held-out states; 0 for a dataset of one state.
        stop: The name of the `Stop` member, in lower case.
        training_error: W between the generator and the training states.
        sampling_floor: The W of replaying the training set, where that limits the model error.
        has_fixed_depth: Whether the config sets `layers`.
        circuit_advice: The circuit's own remedy for a poor fit, or empty.
        extrapolation: For a conditioned run, the held-out states outside the training labels.
    """

    model_errors: Sequence[float]
    layer_count: int
    constant_baseline: float
    held_out_count: int
    stop: str
    training_error: float | None = None
    sampling_floor: float | None = None
    has_fixed_depth: bool = False
    circuit_advice: str = ""
    extrapolation: Extrapolation | None = None


def format_verdict(distances: Distances, *, include_remedy: bool) -> str:
    """Describe the distances. A run omits the remedy, since its advice knows the stop reason."""
    distance, constant = distances.wasserstein, distances.constant_baseline
    if constant <= DEFAULT_TOLERANCE:
        return f"The data are all one state, and the samples differ from it by {distance:.1e}."
    if distance <= DEFAULT_TOLERANCE:
        return "The samples match the held-out states to within the numerical tolerance."
    cause, remedy = _diagnose_distances(distances)
    sentences = [f"W is {_format_gain(distance, constant)}.", cause, remedy * include_remedy]
    spread, (low, high) = distances.spread, _ACCEPTED_SPREAD
    if spread is not None and not low <= spread <= high:
        sentences.append(f"The samples vary {'less' if spread < 1 else 'more'} than the data do.")
    return _join_sentences(sentences)


def format_advice(outcome: RunOutcome) -> str:
    """Describe the model error and, unless it is small, name what limits it."""
    error, constant = outcome.model_errors[-1], outcome.constant_baseline
    gain = f", {_format_gain(error, constant)}" * (min(error, constant) > DEFAULT_TOLERANCE)
    sentences = [f"The model error is {error:.2e}{gain}."]
    if not outcome.held_out_count:
        sentences.append(ONE_STATE_NOTE)
    if (extrapolation := outcome.extrapolation) and extrapolation.count:
        sentences.append(
            f"It includes {extrapolation.count} of {outcome.held_out_count} held-out states whose "
            "labels the training labels do not cover. The generator needs `extrapolate=True` for "
            f"those, and their largest error is {extrapolation.worst_error:.2e}."
        )
    if error > max(DEFAULT_TOLERANCE, constant / SUFFICIENT_GAIN):
        sentences += _list_remedies(outcome)
    return _join_sentences(sentences)


def format_duplicate_note(duplicate_count: int, held_out_count: int) -> str:
    return (
        f"{duplicate_count} of the {held_out_count} held-out states are also training states "
        f"(equal couplings, or a cost of at most {DUPLICATE_COST:g})."
    )


def list_method_notes(qubits: int, *, has_energy: bool) -> list[str]:
    """Return the notes on how a report was computed."""
    notes = [
        "Random draws put a floor under W, even for a perfect model: with one varying coupling, "
        "about constant baseline / 50 for 100 random training states."
    ]
    if qubits > 1:
        notes.append(
            f"Correlations start at qubit {observables.get_central_site(qubits)}. They and the "
            f"entropy use at most {observables.get_subsample_size(qubits)} states of each set, "
            "spread over its range."
        )
    if has_energy:
        notes.append("A sample's energy is under the Hamiltonian of its nearest held-out state.")
    return notes


def _diagnose_distances(distances: Distances) -> tuple[str, str]:
    """Return the main contribution to W and its remedy. Both are empty if W is small."""
    distance, constant = distances.wasserstein, distances.constant_baseline
    gap = distances.neighbor_gap
    if distance > constant / SUFFICIENT_GAIN and distances.nearest > max(distance / 2, 2 * gap):
        return (
            "Most of W is the distance of the samples from the family of states.",
            f"More layers, more steps or {_SIMPLER_DATA} would help.",
        )
    if distance <= constant / _LOW_GAIN:
        return "", ""
    if distance <= 3 * gap:
        return (
            "W is of the order of the gaps between held-out states, so it cannot be much lower.",
            "Use the spread and the training baseline instead, or larger sets.",
        )
    return (
        "The samples are near held-out states, but in other proportions.",
        "More samples, more training states or more noise dimensions would help.",
    )


def _list_remedies(outcome: RunOutcome) -> list[str]:
    """Return a remedy for each limit that the run reached: of its data, and of its training."""
    data_remedy = _diagnose_data(outcome)
    if outcome.stop in _STOP_REMEDIES:
        stop_remedy = _STOP_REMEDIES[outcome.stop].format(next_layer_count=outcome.layer_count + 1)
        return [data_remedy, stop_remedy, "" if data_remedy else outcome.circuit_advice]
    if data_remedy:
        return [data_remedy]
    if outcome.stop == "converged":
        return ["Training reached its goal on the training states."]
    return [_diagnose_stall(outcome), outcome.circuit_advice]


def _diagnose_data(outcome: RunOutcome) -> str:
    """Return the remedy if the training data limit the model error, and else an empty string."""
    error, extrapolation = outcome.model_errors[-1], outcome.extrapolation
    if outcome.sampling_floor is not None and error <= 2 * outcome.sampling_floor:
        return (
            "The training states are about as far from the held-out states, so the data limit "
            'this error: use more states, or `sampling = "quantiles"`.'
        )
    if outcome.training_error is None or error <= _GENERALIZATION_GAP * outcome.training_error:
        return ""
    gap = f"The error on the training states is only {outcome.training_error:.2e}"
    extrapolated_sum = extrapolation.count * (extrapolation.mean_error or 0) if extrapolation else 0
    if extrapolated_sum > error * outcome.held_out_count / 2:
        return f"{gap}: add training states that cover those labels."
    return f"{gap}, so the data limit this error: use more states."


def _diagnose_stall(outcome: RunOutcome) -> str:
    errors = outcome.model_errors
    has_last_layer_helped = len(errors) < 2 or errors[-2] >= _MIN_LAYER_GAIN * errors[-1]
    if outcome.has_fixed_depth and has_last_layer_helped:
        return (
            f"The loss stopped falling at the fixed depth: set `layers` to "
            f"{outcome.layer_count + 1} or more, or use {_SIMPLER_DATA}."
        )
    return f"More layers no longer lower the loss: use {_SIMPLER_DATA} or fewer qubits."


def _format_gain(distance: float, constant_baseline: float) -> str:
    if constant_baseline <= _NO_GAIN * distance:
        return "no better than the constant baseline"
    return f"{constant_baseline / distance:,.1f} times below the constant baseline"


def _join_sentences(sentences: Sequence[str]) -> str:
    return " ".join(filter(None, sentences))
