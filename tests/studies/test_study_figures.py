"""The curves, fitted laws and figures of a study."""

import csv
import itertools

import numpy as np
import pytest
from scipy.stats import linregress

from tnreupload.studies import figures
from tnreupload.studies.curves import Curve
from tnreupload.studies.study import FigureSettings, Study

STUDY_WITH_MARKUP = r"""
[base]
data = { kind = "tfim", field = { uniform = [1.3, 1.5] } }
[sweep]
data.qubits = [4, 8, 16]
label.a = ['=$\bad$', '_b']
[figure]
title = '$\bad$'
"""


def test_fitted_laws_match_scipy():
    x, y = np.array([2, 3, 5, 9]), np.array([1, 2.5, 4, 19])
    rows = [{"x": int(x[i]), "y": y[i] * factor} for i in range(4) for factor in (0.5, 1.5)]
    curve = Curve.from_rows(rows, "x", "y")
    np.testing.assert_allclose([curve.minimum, curve.mean, curve.maximum], [y / 2, y, 1.5 * y])
    for kind, abscissa in ("power", np.log(x)), ("exponential", x):
        law, expected = curve.fit_law(kind), linregress(abscissa, np.log(y))
        assert (law.exponent, law.standard_error) == pytest.approx(
            (expected.slope, expected.stderr)
        )


def test_no_law_is_fitted_to_a_zero_mean():
    assert Curve.from_rows([{"x": 1, "y": 0}, {"x": 2, "y": 1}], "x", "y").fit_law("power") is None


@pytest.mark.parametrize(("x", "series"), [("data.qubits", "label.a"), ("label.a", "data.qubits")])
def test_labels_are_not_parsed_as_math_or_formulas(tmp_path, x, series):
    (tmp_path / "study.toml").write_text(f"{STUDY_WITH_MARKUP}x = '{x}'")
    study = Study.load(tmp_path / "study.toml")
    assert study.figure.series == [series]
    rows = [
        point.columns | {"status": "done", "model_error": point.columns["data.qubits"] ** 2}
        for point in study.points
    ]
    figures.write_figures(tmp_path, rows, study.figure)
    assert (tmp_path / "quality.pdf").read_bytes().startswith(b"%PDF")
    with (tmp_path / "exponents.csv").open() as file:
        exponents = {row[series]: float(row["exponent"]) for row in csv.DictReader(file)}
    assert exponents == pytest.approx({"'=$\\bad$": 2, "_b": 2} if series == "label.a" else {})


@pytest.mark.parametrize("law", ["power", "exponential"])
@pytest.mark.parametrize("sizes", [[10, 20, 50, 100, 200, 500, 1000], [100, 101, 400], [8]])
def test_tick_labels_do_not_overlap(law, sizes):
    rows = [{"data.qubits": size, "status": "done", "model_error": 1e-9 * size} for size in sizes]
    settings = FigureSettings(x="data.qubits", series=[], law=law, xlabel=None, title=None)
    figure = figures.draw_figure(figures.PANELS["quality"], {(): rows}, settings)
    figure.draw_without_rendering()
    labels = [label for label in figure.axes[0].get_xticklabels() if label.get_text()]
    boxes = [label.get_window_extent() for label in labels]
    assert labels[-1].get_text() == str(sizes[-1])
    assert all(left.x1 < right.x0 for left, right in itertools.pairwise(boxes))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seconds", [0.3, 1.623, 1.856, 2.047, 7.0])
def test_axis_of_a_constant_quantity_spans_a_factor_of_four(seconds):
    rows = [{"circuit.layers": n, "status": "done", "seconds_data": seconds} for n in range(1, 6)]
    settings = FigureSettings("circuit.layers", [], "exponential", xlabel=None, title=None)
    figure = figures.draw_figure(figures.PANELS["cost"], {(): rows}, settings)
    low, high = figure.axes[3].get_ylim()
    assert low < 0.51 * seconds and 1.99 * seconds < high < 4 * seconds
