"""Two qubits reach given entropies from 0 to 1 bit: with a model per target, and with one model."""

import functools
import sys

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from matplotlib.figure import Figure

import drawing
import runner
import tnreupload as tnr
from runner import Job, Record, Table, format_target, select_records
from training import DEFAULT, METHODS, PAPER, fit_objective

NAME, TITLE = "entanglement", "Entanglement growth (Fig. 4b)"
PER_TARGET, ONE_MODEL = "a model per target", "one model"
LIMITS = {PER_TARGET: 1e-3, ONE_MODEL: 0.02}
CIRCUITS = {PER_TARGET: tnr.Reuploading(6), ONE_MODEL: tnr.Reuploading(20)}
NOISE = tnr.Uniform(-0.1, 0.1)
INTERVAL_WIDTH = 0.004
"""The width of the noise interval that selects a target of the one model."""

_SAMPLE_COUNT = 1000


def list_jobs(quick: bool) -> list[Job]:
    targets = np.linspace(0, 1, 2 if quick else 11).round(6).tolist()
    one_model_jobs = [
        functools.partial(fit_all_targets, method, targets, quick) for method in METHODS
    ]
    return one_model_jobs + [
        functools.partial(fit_single_target, method, target, quick)
        for method in METHODS
        for target in targets
    ]


def fit_single_target(method: str, target: float, quick: bool) -> Record:
    options = {"qubits": 2, "circuit": CIRCUITS[PER_TARGET], "noise": NOISE, "size": 100}
    generator = fit_objective(tnr.entropy_objective(target), method, quick, **options).generator
    return _build_record(method, PER_TARGET, {target: generator.sample(_SAMPLE_COUNT, seed=2)})


def fit_all_targets(method: str, targets: list[float], quick: bool) -> Record:
    lower_bounds = np.linspace(NOISE.low, NOISE.high - INTERVAL_WIDTH, len(targets))
    intervals = {
        index: tnr.Uniform(low, low + INTERVAL_WIDTH) for index, low in enumerate(lower_bounds)
    }

    def select_target(noise: Float[Array, " draw"]) -> Float[Array, " draw"]:
        return jnp.array(targets)[jnp.searchsorted(lower_bounds, noise, side="right") - 1]

    options = {"qubits": 2, "circuit": CIRCUITS[ONE_MODEL], "noise": intervals, "size": 10}
    objective = tnr.entropy_objective(select_target)
    generator = fit_objective(objective, method, quick, **options).generator
    samples = {
        target: generator.sample(_SAMPLE_COUNT, seed=2, category=index)
        for index, target in enumerate(targets)
    }
    return _build_record(method, ONE_MODEL, samples)


def _build_record(method: str, models: str, samples: dict[float, tnr.Ensemble]) -> Record:
    entropies = {target: states.entropy(1) for target, states in samples.items()}
    points = [
        {"target": target, "mean": values.mean(), "lowest": values.min(), "highest": values.max()}
        for target, values in entropies.items()
    ]
    return {"training": method, "models": models, "entropies": points}


def collect_entropies(
    records: list[Record], method: str, models: str
) -> Float[np.ndarray, "4 target"]:
    """Return four rows: the targets, and the mean, lowest and highest entropy of their samples."""
    runs = select_records(records, training=method, models=models)
    points = [point for run in runs for point in run["entropies"]]
    return np.array(
        [[point[key] for point in points] for key in ("target", "mean", "lowest", "highest")]
    )


def build_table(records: list[Record]) -> Table:
    rows: Table = [["Largest error in bits", PAPER, DEFAULT, "target"]]
    for models, limit in LIMITS.items():
        entropies = np.array([collect_entropies(records, method, models) for method in METHODS])
        errors = np.abs(entropies[:, 1:] - entropies[:, :1]).max(2)
        max_errors, label = errors.max(1), models.capitalize()
        rows.append([f"{label}: of any sample", *max_errors, format_target(max_errors[1], limit)])
        rows.append([f"{label}: of a target's mean", *errors[:, 0], ""])
    return rows


def draw_figure(records: list[Record]) -> Figure:
    figure = drawing.create_figure(TITLE, 7, 5.6)
    panels = figure.subplots(2, 2, sharex=True, sharey="row")
    for (entropy_axes, error_axes), (models, limit) in zip(panels.T, LIMITS.items(), strict=True):
        entropy_axes.plot([0, 1], [0, 1], color=drawing.GRAY, lw=1, label="ideal")
        for method, marker, marker_size in (PAPER, "s", 7), (DEFAULT, "o", 4):
            target, mean, low, high = collect_entropies(records, method, models)
            style = {"marker": marker, "ms": marker_size, "color": drawing.COLORS[method]}
            error_bars = np.abs([mean - low, high - mean])
            entropy_axes.errorbar(target, mean, error_bars, ls="", label=method, **style)
            error_axes.plot(target, np.maximum(high - target, target - low), lw=1, **style)
        error_axes.axhline(limit, color="black", ls="--", lw=1, label="our limit")
        entropy_axes.set(title=models)
        error_axes.set(xlabel="target entropy (bits)", yscale="log")
    panels[0, 0].set_ylabel("entropy (bits)")
    panels[1, 0].set_ylabel("largest error (bits)")
    drawing.add_legend(figure, 4)
    return figure


if __name__ == "__main__":
    runner.main([sys.modules[__name__]])
