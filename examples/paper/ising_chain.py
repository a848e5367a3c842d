"""Ground states of the transverse-field Ising chain on ten qubits."""

import functools
import sys

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

import drawing
import runner
import tnreupload as tnr
from runner import Job, Record, Table, format_target
from training import DEFAULT, METHODS, PAPER, fit_data

NAME, TITLE = "ising_chain", "Ising chain (Fig. 4a)"
FIELD, NOISE = tnr.Uniform(1.3, 1.5), tnr.Uniform(-0.01, 0.01)
TRAINING_SIZE, HELD_OUT_SIZE = 100, 1000


def list_jobs(quick: bool) -> list[Job]:
    return [functools.partial(fit_chain, method, quick) for method in METHODS]


def fit_chain(method: str, quick: bool) -> Record:
    qubits, layer_count = (3, 6) if quick else (10, 20)
    # Evenly spaced fields keep the sampling noise of the training set out of the model error.
    data, held_out = (
        tnr.datasets.tfim(qubits, FIELD.quantiles(size)) for size in (TRAINING_SIZE, HELD_OUT_SIZE)
    )
    circuit = tnr.Reuploading(layer_count)
    generator = fit_data(data, method, quick, circuit=circuit, noise=NOISE).generator
    samples = generator.sample(TRAINING_SIZE, seed=2)
    report = tnr.evaluate(generator.states(NOISE.quantiles(HELD_OUT_SIZE)), held_out)
    return {
        "training": method,
        "model_error": report.wasserstein,
        "constant_baseline": report.constant_baseline,
        "wasserstein": tnr.wasserstein(samples, data),
        "magnetisation": samples.expectation("X"),
        "data_magnetisation": data.expectation("X"),
    }


def build_table(records: list[Record]) -> Table:
    def collect_values(key: str) -> list[float]:
        return [record[key] for record in records]

    def format_moments(key: str) -> list[str]:
        return [f"{np.mean(values):.4f} +- {np.std(values):.4f}" for values in collect_values(key)]

    model_errors = collect_values("model_error")
    return [
        ["Quantity", PAPER, DEFAULT, "target"],
        ["Model error", *model_errors, format_target(model_errors[1], 4e-5)],
        [f"W, {TRAINING_SIZE} samples to the data", *collect_values("wasserstein"), ""],
        ["Constant baseline", *collect_values("constant_baseline"), ""],
        ["M of the samples, mean +- deviation", *format_moments("magnetisation"), ""],
        ["M of the data", *format_moments("data_magnetisation"), ""],
    ]


def draw_figure(records: list[Record]) -> Figure:
    figure = drawing.create_figure(TITLE, 7.5, 4)
    for axes, record in zip(figure.subplots(1, 2), records, strict=True):
        method, generated, data = (
            record[key] for key in ("training", "magnetisation", "data_magnetisation")
        )
        bins = np.histogram_bin_edges([*generated, *data], 40 if method == PAPER else 12)
        axes.hist(data, bins, color=drawing.GRAY, alpha=0.6, label="data")
        axes.hist(
            generated, bins, histtype="step", color=drawing.COLORS[method], lw=2, label=method
        )
        scores = (
            f"W {record['wasserstein']:.1e}, constant baseline {record['constant_baseline']:.1e}"
        )
        axes.set_title(f"{method}\n{scores}", fontsize="medium")
        axes.set(xlabel="magnetisation M", ylabel="states")
        axes.xaxis.set_major_locator(MaxNLocator(5))
    drawing.add_legend(figure, 3)
    return figure


if __name__ == "__main__":
    runner.main([sys.modules[__name__]])
