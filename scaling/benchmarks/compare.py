"""Runs the implementations of a benchmark, and prints and checks their measurements."""

import dataclasses
import importlib.util
from pathlib import Path
from typing import Any

import click

from .cases import Benchmark, Implementation
from .timing import Timing, run_in_subprocess

HEADER = f"{'':28}{'seconds':>10}{'CPU s':>10}{'compile s':>11}{'peak MB':>9}"
_METRIC_LABELS = {"seconds": "time", "compile_seconds": "compile", "peak_memory": "memory"}

type Record = dict[str, Any]
"""A part of the JSON output."""


def run_benchmark(
    benchmark: Benchmark, input_directory: Path, *, quick: bool, skip_peers: bool
) -> Record:
    """Print each measurement as it completes, and return all of them with their comparisons."""
    click.echo(f"\n{benchmark.title}")
    timings: dict[str, Timing] = {}
    missing_labels = []
    for implementation in benchmark.subjects + benchmark.references:
        label, module = implementation.label, implementation.required_module
        if skip_peers and implementation.function.startswith("peer_"):
            continue
        if module and importlib.util.find_spec(module) is None:
            missing_labels.append(label)
            click.echo(f"  {label:26}missing: install the extra `peers`")
            continue
        timing = timings[label] = _time_implementation(implementation, input_directory, quick)
        click.echo(
            f"  {label:26}{timing.seconds:10.4g}{timing.cpu_seconds:10.4g}"
            f"{timing.compile_seconds:11.2f}{timing.peak_memory / 1e6:9.0f}  {timing.note}".rstrip()
        )
    comparisons = [
        _compare_timings(benchmark, subject.label, reference.label, timings, quick)
        for subject in benchmark.subjects
        for reference in benchmark.references
        if reference.label in timings
    ]
    measurements = {
        label: {key: value for key, value in vars(timing).items() if key != "values"}
        for label, timing in timings.items()
    }
    return {
        "title": benchmark.title,
        "sides": measurements,
        "missing": missing_labels,
        "comparisons": comparisons,
    }


def _time_implementation(
    implementation: Implementation, input_directory: Path, quick: bool
) -> Timing:
    workload = implementation.workload.to_quick() if quick else implementation.workload
    workload = dataclasses.replace(workload, root_directory=input_directory)
    if not workload.arrays_path.exists():
        run_in_subprocess("inputs.write_inputs", workload)
    timing: Timing = run_in_subprocess(implementation.function, workload)
    return timing


def _compare_timings(
    benchmark: Benchmark,
    subject_label: str,
    reference_label: str,
    timings: dict[str, Timing],
    quick: bool,
) -> Record:
    """Print and return the ratios of two implementations, and whether their results agree."""
    subject, reference = timings[subject_label], timings[reference_label]
    ratios = {key: getattr(reference, key) / getattr(subject, key) for key in _METRIC_LABELS}
    is_met = {}
    if not quick:  # the targets apply only at full size
        is_met = {key: ratios[key] >= bound for key, bound in benchmark.min_ratios.items()}
        is_met |= {key: ratios[key] <= bound for key, bound in benchmark.max_ratios.items()}
    click.echo(
        f"  {reference_label} / {subject_label}: {_format_ratios(benchmark, ratios, is_met)}"
    )

    compare_results = benchmark.compare_results
    differences = compare_results(subject.values, reference.values) if compare_results else {}
    agree = all(difference <= tolerance for difference, tolerance in differences.values())
    if differences:
        details = ", ".join(
            f"{name} {difference:.2g} (limit {tolerance:.2g})"
            for name, (difference, tolerance) in differences.items()
        )
        click.echo(f"    results {'agree' if agree else 'DISAGREE'}: {details}")
    return {
        "ours": subject_label,
        "other": reference_label,
        "ratios": ratios,
        "met": is_met,
        "gaps": differences,
        "agree": agree,
    }


def _format_ratios(benchmark: Benchmark, ratios: dict[str, float], is_met: dict[str, bool]) -> str:
    targets = {key: f">= {bound}" for key, bound in benchmark.min_ratios.items()}
    targets |= {key: f"<= {bound}" for key, bound in benchmark.max_ratios.items()}
    phrases = []
    for key in dict.fromkeys(["seconds", *targets]):
        rounded = float(f"{ratios[key]:.3g}")  # three digits, without an exponent
        phrase = f"{_METRIC_LABELS[key]} {rounded:.10g}x"
        if key in is_met:
            phrase += f" (target {targets[key]}: {'met' if is_met[key] else 'MISSED'})"
        phrases.append(phrase)
    return ", ".join(phrases)
