"""One qubit learns the ring Ry(phi)|0>, from five seeds."""

import functools
import sys

import numpy as np
from matplotlib.figure import Figure

import drawing
import runner
import tnreupload as tnr
from runner import Job, Record, Table, format_target, select_records
from training import DEFAULT, METHODS, PAPER, fit_data

NAME, TITLE = "ring", "Ring (Fig. 1b, 2)"
LAYER_COUNT, NOISE = 20, tnr.Uniform(-0.1, 0.1)
SAMPLE_COUNT = 1000
PUBLISHED_OFF_RING = 0.001
_RECORD_INTERVAL = 10


def list_jobs(quick: bool) -> list[Job]:
    seeds = range(1 if quick else 5)
    return [
        functools.partial(fit_ring, method, seed, quick) for method in METHODS for seed in seeds
    ]


def generate_training_states(axis: str = "Y") -> tnr.Ensemble:
    return tnr.datasets.ring(100, axis=axis, seed=0)


def score_samples(samples: tnr.Ensemble, axis: str = "Y") -> Record:
    """Compare `samples` with 1000 test states on the ring perpendicular to `axis`."""
    distance = tnr.wasserstein(samples, tnr.datasets.ring(1000, axis=axis, seed=1))
    return {"off_ring": compute_off_ring(samples, axis), "wasserstein": distance}


def compute_off_ring(samples: tnr.Ensemble, axis: str = "Y") -> float:
    """Return the paper's metric: the mean square of the expectation along `axis`."""
    return float(np.mean(samples.expectation(axis) ** 2))


def fit_ring(method: str, seed: int, quick: bool) -> Record:
    history = []

    def record_off_ring(step: tnr.Step) -> None:
        if step.step % _RECORD_INTERVAL == 1:
            states = step.generator.states(NOISE.quantiles(100))
            history.append((step.step, compute_off_ring(states)))

    options = {"circuit": tnr.Reuploading(LAYER_COUNT), "noise": NOISE, "seed": seed}
    data = generate_training_states()
    result = fit_data(data, method, quick, callbacks=[record_off_ring], **options)
    samples = result.generator.sample(SAMPLE_COUNT, seed=2)
    return {
        "training": method,
        "seed": seed,
        **score_samples(samples),
        "losses": result.losses,
        "off_ring_by_epoch": history,
        "bloch": drawing.compute_bloch_vectors(samples),
    }


def build_table(records: list[Record]) -> Table:
    runs_by_method = [select_records(records, training=method) for method in METHODS]
    off_ring, distances = (
        np.array([[run[key] for run in runs] for runs in runs_by_method])
        for key in ("off_ring", "wasserstein")
    )
    median, max_off_ring, max_distance = np.median(off_ring, 1), off_ring.max(1), distances.max(1)
    ratio = f"recipe near {PUBLISHED_OFF_RING}: {median[0] / PUBLISHED_OFF_RING:.2f} times that"
    # Adam does not converge at the paper's rate, so the last epoch is one draw from a wide range.
    histories = np.array([run["off_ring_by_epoch"] for run in runs_by_method[0]])
    late_median = np.median(histories[:, histories.shape[1] // 2 :, 1])
    training_baseline = score_samples(generate_training_states())["wasserstein"]
    return [
        ["Over the seeds", PAPER, DEFAULT, "target"],
        ["Mean `<Y>^2`, smallest", *off_ring.min(1), ""],
        ["Mean `<Y>^2`, median", *median, ratio],
        ["Mean `<Y>^2`, largest", *max_off_ring, format_target(max_off_ring[1], 1e-4)],
        ["Mean `<Y>^2`, median over the later half of the epochs", late_median, "", ""],
        ["W, median", *np.median(distances, axis=1), ""],
        ["W, largest", *max_distance, format_target(max_distance[1], 0.01)],
        ["W of the training states", training_baseline, training_baseline, ""],
    ]


def draw_figure(records: list[Record]) -> Figure:
    figure = drawing.create_figure(f"{TITLE}, first seed", 7, 6.2)
    grid = figure.add_gridspec(2, 2, height_ratios=[1.25, 1])
    loss_axes, metric_axes = figure.add_subplot(grid[1, 0]), figure.add_subplot(grid[1, 1])
    for column, method in enumerate(METHODS):
        run, color = select_records(records, training=method)[0], drawing.COLORS[method]
        sphere = drawing.add_bloch_sphere(figure, grid[0, column], method, "Y")
        sphere.plot(*run["bloch"], ".", color=color, ms=4)
        style = {"color": color, "lw": 1, "label": method}
        loss_axes.plot(np.arange(len(run["losses"])) + 1, run["losses"], **style)
        metric_axes.plot(*np.transpose(run["off_ring_by_epoch"]), **style)
    metric_axes.axhline(PUBLISHED_OFF_RING, color="black", ls="--", lw=1, label="paper's result")
    loss_axes.set(xlabel="epoch", ylabel="training loss", yscale="log")
    metric_axes.set(xlabel="epoch", ylabel=r"mean $\langle Y \rangle^2$", yscale="log")
    drawing.add_legend(figure, 4)
    return figure


if __name__ == "__main__":
    runner.main([sys.modules[__name__]])
