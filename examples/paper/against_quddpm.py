"""The ring, learnt by QuDDPM with T steps and by the paper's circuit with 4T layers."""

import functools
import sys

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

import drawing
import quddpm
import ring
import runner
import tnreupload as tnr
from runner import Job, Record, Table
from training import DEFAULT, METHODS, PAPER, fit_data

NAME, TITLE = "against_quddpm", "Against QuDDPM (Fig. 3)"
POST_SELECTED, ANY_OUTCOME = "QuDDPM, post-selected", "QuDDPM, any outcome"
OUTCOME_MASKS = {POST_SELECTED: quddpm.POST_SELECTED, ANY_OUTCOME: quddpm.ANY_OUTCOME}
COLORS = drawing.COLORS | {POST_SELECTED: drawing.VIOLET, ANY_OUTCOME: drawing.AMBER}


def list_jobs(quick: bool) -> list[Job]:
    return [
        functools.partial(compare_models, step_count, quick)
        for step_count in ([1, 5] if quick else range(1, 21))
    ]


def compare_models(step_count: int, quick: bool) -> Record:
    data = ring.generate_training_states()
    circuit = tnr.Reuploading(quddpm.LAYER_COUNT * step_count)
    record: Record = {"steps": step_count}
    for name in METHODS:
        generator = fit_data(data, name, quick, circuit=circuit, noise=ring.NOISE).generator
        scores = ring.score_samples(generator.sample(ring.SAMPLE_COUNT, seed=2))
        # The circuit measures nothing, so it cannot fail.
        record[name] = scores | {"success": 1.0, "parameters": generator.params.size}
    for name, outcome_mask in OUTCOME_MASKS.items():
        model = quddpm.train_model(
            data, step_count, outcome_mask, epoch_count=40 if quick else 150, seed=step_count
        )
        samples, success = model.sample(ring.SAMPLE_COUNT, seed=2)
        scores = ring.score_samples(samples)
        record[name] = scores | {"success": success, "parameters": model.angles.size}
    return record


def build_table(records: list[Record]) -> Table:
    header = ["T", "parameters: ours, QuDDPM", *(f"W: {name}" for name in COLORS)]
    rows: Table = [[*header, "success, post-selected", "mean `<Y>^2`, any outcome"]]
    for record in records:
        parameter_counts = f"{record[DEFAULT]['parameters']}, {record[ANY_OUTCOME]['parameters']}"
        distances = [record[name]["wasserstein"] for name in COLORS]
        success, off_ring = record[POST_SELECTED]["success"], record[ANY_OUTCOME]["off_ring"]
        rows.append([str(record["steps"]), parameter_counts, *distances, success, off_ring])
    return rows


def draw_figure(records: list[Record]) -> Figure:
    figure = drawing.create_figure(TITLE, 9, 3.9)
    step_counts, panels = [record["steps"] for record in records], figure.subplots(1, 3)
    labels = {
        "wasserstein": "W to the test states",
        "off_ring": r"mean $\langle Y \rangle^2$",
        "success": "success probability",
    }
    for axes, (key, label) in zip(panels, labels.items(), strict=True):
        for (name, color), marker in zip(COLORS.items(), "so^x", strict=True):
            values = [record[name][key] for record in records]
            marker_size = 6 if name == PAPER else 4  # three curves coincide at success 1
            axes.plot(
                step_counts, values, marker=marker, ms=marker_size, lw=1, color=color, label=name
            )
        axes.set(xlabel="steps T (ours: P = 4T)", ylabel=label, yscale="log")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    training_baseline = ring.score_samples(ring.generate_training_states())["wasserstein"]
    panels[0].axhline(training_baseline, color=drawing.GRAY, ls="--", lw=1, label="training states")
    drawing.add_legend(figure, 3)
    return figure


if __name__ == "__main__":
    runner.main([sys.modules[__name__]])
