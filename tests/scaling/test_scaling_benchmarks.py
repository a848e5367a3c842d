"""At small sizes, the benchmarks run, their results agree, and they detect a disagreement."""

import dataclasses
import json

import numpy as np
import pytest
from click.testing import CliRunner

from scaling.benchmarks import compare, quality, wide
from scaling.benchmarks.__main__ import main
from scaling.benchmarks.cases import BENCHMARKS, DEFAULT_NAMES
from scaling.benchmarks.timing import Timing

FAKE_VALUES = {
    "loss": 1.0,
    "gradient": np.ones(3),
    "losses": np.ones(3),
    "last_loss": 1.0,
    "energy_error": 1e-9,
    "magnitudes": np.ones((2, 2)),
    "mean": 1.0,
    "error": 1e-4,
}


@pytest.fixture
def skip_device_query(monkeypatch):
    monkeypatch.setattr("scaling.benchmarks.__main__.run_in_subprocess", lambda _: "cpu")


def test_gradient_matches_an_independent_peer(tmp_path):
    json_path = tmp_path / "benchmarks.json"
    result = CliRunner().invoke(main, ["--quick", "--only", "unrelated", "--json", str(json_path)])
    assert result.exit_code == 0, result.output
    [comparison] = json.loads(json_path.read_text())["rows"]["unrelated"]["comparisons"]
    assert comparison["gaps"]["gradient"][0] < 1e-9


@pytest.mark.usefixtures("skip_device_query")
@pytest.mark.parametrize("name", [n for n in DEFAULT_NAMES if BENCHMARKS[n].compare_results])
@pytest.mark.parametrize("factor", [1, 1.01, np.nan])
def test_wrong_results_fail_the_command(monkeypatch, name, factor):
    def create_fake_timing(implementation, *_):
        scale = factor if implementation in BENCHMARKS[name].subjects else 1
        return Timing(1, 1, 1, 1, {key: value * scale for key, value in FAKE_VALUES.items()})

    monkeypatch.setattr(compare, "_time_implementation", create_fake_timing)
    result = CliRunner().invoke(main, ["--only", name])
    assert result.exit_code == (factor != 1)
    assert ("DISAGREE" in result.stdout) == (factor != 1)


@pytest.mark.usefixtures("skip_device_query")
def test_missing_peer_is_reported(monkeypatch):
    benchmark = BENCHMARKS["paper"]
    peer = dataclasses.replace(benchmark.references[1], required_module="no_such_module")
    monkeypatch.setitem(BENCHMARKS, "paper", dataclasses.replace(benchmark, references=[peer]))
    monkeypatch.setattr(compare, "_time_implementation", lambda *_: Timing(1, 1, 1, 1))
    result = CliRunner().invoke(main, ["--only", "paper"])
    assert result.exit_code == 0
    assert "missing" in result.stdout.splitlines()[-1]


def test_wide_benchmark_times_two_sizes(tmp_path):
    cases = ["--only=import", "--only=from-mps", "--only=to-qasm"]
    result = CliRunner().invoke(wide.main, ["--quick", *cases, f"--json={tmp_path / 'wide.json'}"])
    assert result.exit_code == 0, result.output
    runs = json.loads((tmp_path / "wide.json").read_text())["cases"]["from-mps"]
    assert [run["size"] for run in runs] == [5, 50]


def test_quality_benchmark_scores_a_fit():
    result = CliRunner().invoke(quality.main, ["--only", "ising-4"])
    assert result.exit_code == 0, result.output
    name, distance, *_ = result.stdout.splitlines()[1].split()
    assert name == "ising-4"
    assert 0 < float(distance) <= 1e-4
