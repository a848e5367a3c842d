"""One set of angles learns two rings, each from its own noise interval."""

import functools
import sys

from matplotlib.figure import Figure

import drawing
import ring
import runner
import tnreupload as tnr
from runner import Job, Record, Table, format_target
from training import DEFAULT, METHODS, PAPER, fit_data

NAME, TITLE = "two_rings", "Two rings (Fig. 1b)"
LAYER_COUNT = 2 * ring.LAYER_COUNT
INTERVALS = {"Y": tnr.Uniform(-0.2, -0.1), "Z": tnr.Uniform(0.1, 0.2)}
"""The noise of each ring, by the axis that the ring is perpendicular to."""


def list_jobs(quick: bool) -> list[Job]:
    return [functools.partial(fit_rings, method, quick) for method in METHODS]


def fit_rings(method: str, quick: bool) -> Record:
    data = {axis: ring.generate_training_states(axis) for axis in INTERVALS}
    result = fit_data(data, method, quick, circuit=tnr.Reuploading(LAYER_COUNT), noise=INTERVALS)
    record: Record = {"training": method}
    for axis in INTERVALS:
        samples = result.generator.sample(ring.SAMPLE_COUNT, seed=2, category=axis)
        bloch_vectors = drawing.compute_bloch_vectors(samples)
        record[axis] = ring.score_samples(samples, axis) | {"bloch": bloch_vectors}
    return record


def build_table(records: list[Record]) -> Table:
    rows: Table = [["Quantity", PAPER, DEFAULT, "target"]]
    for axis in INTERVALS:
        for key, label, limit in (
            ("off_ring", f"mean `<{axis}>^2`", 5e-4),
            ("wasserstein", "W", 0.01),
        ):
            paper, default = (record[axis][key] for record in records)
            rows.append(
                [f"Ring around {axis}: {label}", paper, default, format_target(default, limit)]
            )
    return rows


def draw_figure(records: list[Record]) -> Figure:
    figure = drawing.create_figure(TITLE, 7, 4)
    for subplot, record in zip(figure.add_gridspec(1, 2), records, strict=True):
        sphere = drawing.add_bloch_sphere(figure, subplot, record["training"], "".join(INTERVALS))
        for axis, color in zip(INTERVALS, [drawing.VIOLET, drawing.AMBER], strict=True):
            label = f"noise in [{INTERVALS[axis].low}, {INTERVALS[axis].high}]"
            sphere.plot(*record[axis]["bloch"], ".", color=color, ms=4, label=label)
    drawing.add_legend(figure, 3)
    return figure


if __name__ == "__main__":
    runner.main([sys.modules[__name__]])
