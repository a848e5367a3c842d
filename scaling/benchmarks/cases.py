"""The benchmarks: their implementations, the results that must agree, and their targets."""

import dataclasses
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from .timing import Values
from .workloads import OPTIMIZER_STEP_COUNT, SHOT_COUNT, Workload

type Differences = dict[str, tuple[float, float]]
"""Each difference between two results with its tolerance, by name."""


@dataclasses.dataclass(frozen=True)
class Implementation:
    """One timed function.

    Attributes:
        label: Its name in the output.
        function: `module.function` in this package. It takes `workload` and returns a `Timing`.
        workload: Its inputs.
        required_module: The optional dependency that it needs, if any.
    """

    label: str
    function: str
    workload: Workload
    required_module: str | None = None


@dataclasses.dataclass(frozen=True)
class Benchmark:
    """One comparison.

    Attributes:
        title: A description of the work.
        subjects: This package's implementations.
        references: What each subject is compared with. A ratio is reference / subject.
        compare_results: Takes a subject's and a reference's values. `None` if their work differs.
        min_ratios: The lower bounds of the target ratios, by attribute of `Timing`.
        max_ratios: The upper bounds.
    """

    title: str
    subjects: list[Implementation]
    references: list[Implementation]
    compare_results: Callable[[Values, Values], Differences] | None
    min_ratios: dict[str, float] = dataclasses.field(default_factory=dict)
    max_ratios: dict[str, float] = dataclasses.field(default_factory=dict)


def _compute_relative_error(actual: ArrayLike, expected: ArrayLike) -> float:
    return float(np.linalg.norm(np.subtract(actual, expected)) / np.linalg.norm(expected))


def compare_gradients(subject: Values, reference: Values) -> Differences:
    # Both truncate the data, which changes the gradient far more than the loss.
    return {
        "loss": (_compute_relative_error(subject["loss"], reference["loss"]), 1e-6),
        "gradient": (_compute_relative_error(subject["gradient"], reference["gradient"]), 1e-3),
    }


def compare_losses(subject: Values, reference: Values) -> Differences:
    if "losses" in subject:
        return {"losses": (_compute_relative_error(subject["losses"], reference["losses"]), 1e-3)}
    return {"last loss over the peer's": (subject["last_loss"] / reference["last_loss"], 1)}


def compare_energy_errors(subject: Values, reference: Values) -> Differences:
    rounding_error = 1e-12
    return {"energy error": (subject["energy_error"], reference["energy_error"] + rounding_error)}


def compare_overlaps(subject: Values, reference: Values) -> Differences:
    return {"overlaps": (np.abs(subject["magnitudes"] - reference["magnitudes"]).max(), 1e-8)}


def compare_correlations(subject: Values, reference: Values) -> Differences:
    standard_error = np.hypot(subject["error"], reference["error"])
    z_score = abs(subject["mean"] - reference["mean"]) / standard_error
    return {"mean ZZ in standard errors": (z_score, 4)}


_ISING = Workload("ising", qubits=100, state_count=100, draw_count=100, layer_count=3)
# The states' spread grows as sqrt(N), so this range needs the same nodes and basis size.
_LONG_ISING = dataclasses.replace(_ISING, qubits=1000, field_half_width=0.1 / 10**0.5)
_PAPER = Workload("paper", qubits=10, state_count=100, draw_count=100, layer_count=20)
_UNRELATED = Workload("unrelated", qubits=50, state_count=100, draw_count=100, layer_count=3)
_DEEP = dataclasses.replace(_UNRELATED, draw_count=10, layer_count=6)
_FIELDS = Workload("fields", qubits=100, state_count=1000)
_ENSEMBLES = Workload("ensembles", qubits=100, state_count=1000)
_PACKAGE, _NETWORK = "tnreupload", "quimb + cotengra + JAX"

BENCHMARKS = {
    "gradient": Benchmark(
        "Loss and gradient: 3-layer staircase, N = 100, 100 draws x 100 Ising states, dense plan",
        [Implementation(_PACKAGE, "package.time_gradient", _ISING)],
        [Implementation(_NETWORK, "peer_network.time_gradient", _ISING)],
        compare_gradients,
        min_ratios={"seconds": 300, "compile_seconds": 20},
    ),
    "round": Benchmark(
        f"One exact plan and {OPTIMIZER_STEP_COUNT} optimiser steps, on the same job",
        [
            Implementation(_PACKAGE, "package.time_round", _ISING),
            Implementation("tnreupload, fit", "package.time_fit", _ISING),
        ],
        [Implementation("the same, sparse plan", "peer_network.time_sparse_round", _ISING)],
        compare_losses,
        min_ratios={"seconds": 10},
    ),
    "paper": Benchmark(
        "Loss and gradient: the paper's circuit, N = 10, P = 20, noise on [-0.01, 0.01]",
        [Implementation(_PACKAGE, "package.time_gradient", _PAPER)],
        [
            Implementation("hand-written JAX", "peer_jax.time_paper_gradient", _PAPER),
            Implementation(
                "TensorCircuit-NG",
                "peer_tensorcircuit.time_paper_gradient",
                _PAPER,
                "tensorcircuit",
            ),
        ],
        compare_gradients,
        min_ratios={"seconds": 10},
    ),
    "unrelated": Benchmark(
        "Loss and gradient: 3 layers, N = 50, 100 draws x 100 unrelated MPS of bond 12, dense plan",
        [Implementation(_PACKAGE, "package.time_gradient", _UNRELATED)],
        [Implementation(_NETWORK, "peer_network.time_gradient", _UNRELATED)],
        compare_gradients,
        min_ratios={"seconds": 2},
    ),
    "dataset": Benchmark(
        "1000 Ising ground states, N = 100, g in [1.3, 1.5]",
        [Implementation(_PACKAGE, "package.time_ground_states", _FIELDS)],
        [
            Implementation("quimb DMRG2", "peer_quimb.time_ground_states", _FIELDS),
            Implementation(
                "quimb DMRG2, one sweep", "peer_quimb.time_single_sweep_ground_states", _FIELDS
            ),
            Implementation("TeNPy", "peer_tenpy.time_ground_states", _FIELDS, "tenpy"),
        ],
        compare_energy_errors,
        min_ratios={"seconds": 150},
    ),
    "overlaps": Benchmark(
        "Overlaps of 1000 x 1000 Ising states, N = 100",
        [Implementation(_PACKAGE, "package.time_overlaps", _ENSEMBLES)],
        [Implementation("quimb overlap", "peer_quimb.time_overlaps", _ENSEMBLES)],
        compare_overlaps,
        min_ratios={"seconds": 1000},
    ),
    "measure": Benchmark(
        f"{SHOT_COUNT} shots of each of 1000 Ising states, N = 100",
        [Implementation(_PACKAGE, "package.time_measurement", _ENSEMBLES)],
        [Implementation("quimb sample", "peer_quimb.time_measurement", _ENSEMBLES)],
        compare_correlations,
    ),
    "growth": Benchmark(
        "Loss and gradient from N = 100 to N = 1000: 3 layers, and states of the same spread",
        [Implementation("N = 100", "package.time_gradient", _ISING)],
        [Implementation("N = 1000", "package.time_gradient", _LONG_ISING)],
        None,
        max_ratios={"seconds": 12, "compile_seconds": 1.5, "peak_memory": 12},
    ),
    "rate": Benchmark(
        "1e10 operations of the column contraction; the ratio is its share of the matrix rate",
        [
            Implementation("3 layers", "package.time_column_operations", _UNRELATED),
            Implementation("6 layers", "package.time_column_operations", _DEEP),
        ],
        [Implementation("matrix product", "package.time_matrix_operations", _FIELDS)],
        None,
    ),
}
DEFAULT_NAMES = tuple(BENCHMARKS)
"""The benchmarks that run without `--only`. The deep ones below are meant for a GPU."""


def _create_deep_benchmark(base: Workload, description: str, layer_count: int) -> Benchmark:
    workload = dataclasses.replace(base, qubits=50, layer_count=layer_count)
    sizes = f"{layer_count} layers, N = 50, 100 draws x 100 {description}"
    return Benchmark(
        f"Loss and gradient: {sizes}, dense plan",
        [Implementation(_PACKAGE, "package.time_gradient", workload)],
        [Implementation(_NETWORK, "peer_network.time_gradient", workload)],
        compare_gradients,
        min_ratios={"seconds": 2},
    )


BENCHMARKS |= {
    f"{base.kind}-{layer_count}": _create_deep_benchmark(base, description, layer_count)
    for base, description in [(_ISING, "Ising states"), (_UNRELATED, "unrelated MPS of bond 12")]
    for layer_count in (5, 6, 7)
}
