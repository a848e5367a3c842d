"""The command `python -m scaling.benchmarks.quality`: the accuracy of `fit` on each dataset."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any

import click
import numpy as np
import quimb
from jaxtyping import Float
from scipy.sparse.linalg import expm_multiply

import tnreupload as tnr

from ..command import Command
from .timing import Timing, run_in_subprocess, time_call

HELD_OUT_COUNT = 1000


@dataclasses.dataclass(frozen=True)
class Family:
    """A family of states, which is one row of the benchmark.

    Attributes:
        generate_states: Takes `size` and `seed`, and returns `size` states.
        training_size: The number of training states.
        is_random: Whether states and samples are random draws. Otherwise they lie at quantiles.
        fit_options: Keyword arguments of `fit`.
    """

    generate_states: Callable[..., tnr.Ensemble]
    training_size: int = 100
    is_random: bool = False
    fit_options: dict[str, Any] = dataclasses.field(default_factory=dict)


def _scan_range(
    dataset: Callable[..., tnr.Ensemble], qubits: int, low: float, high: float
) -> Callable[..., tnr.Ensemble]:
    """Return a function that evaluates `dataset` at `size` quantiles of [low, high]."""
    return lambda size, seed: dataset(qubits, tnr.Uniform(low, high).quantiles(size))


def _evolve_zero_state(qubits: int, times: Float[np.ndarray, " state"]) -> tnr.Ensemble:
    """Return exp(-iHt)|0...0> for the critical Ising chain, at equally spaced `times`."""
    # quimb's operators are spins, which are half the Pauli matrices.
    hamiltonian = quimb.ham_ising(qubits, jz=-4, bx=2, cyclic=False, sparse=True)
    zero_state = np.eye(1, 2**qubits)[0]
    vectors = expm_multiply(-1j * hamiltonian, zero_state, times[0], times[-1], len(times))
    return tnr.Ensemble.from_dense(vectors)


_TWO_FIELDS: Any = {"field": tnr.Uniform(1.2, 1.6), "longitudinal": tnr.Uniform(0.05, 0.3)}
_PAPER_OPTIONS = {"circuit": tnr.Reuploading(5), "noise": tnr.Uniform(-0.01, 0.01)}

FAMILIES = {
    "ising-10": Family(_scan_range(tnr.datasets.tfim, 10, 1.3, 1.5)),
    "ising-100": Family(_scan_range(tnr.datasets.tfim, 100, 1.3, 1.5)),
    "ising-1000": Family(_scan_range(tnr.datasets.tfim, 1000, 1.3, 1.5)),
    "ordered": Family(_scan_range(tnr.datasets.tfim, 40, 0.2, 0.4)),
    "critical": Family(_scan_range(tnr.datasets.tfim, 50, 0.9, 1.1)),
    "both-phases": Family(_scan_range(tnr.datasets.tfim, 30, 0.5, 1.5)),
    "xxz": Family(_scan_range(tnr.datasets.xxz, 32, 0.2, 0.9)),
    "evolution": Family(_scan_range(_evolve_zero_state, 12, 0.4, 1.4)),
    "paper-circuit": Family(
        _scan_range(tnr.datasets.tfim, 20, 1.3, 1.5), fit_options=_PAPER_OPTIONS
    ),
    "two-fields": Family(partial(tnr.datasets.tfim, 30, **_TWO_FIELDS), 400, is_random=True),
    "cloud-1": Family(partial(tnr.datasets.cluster, 1, 0.08), 500, is_random=True),
    "cloud-2": Family(partial(tnr.datasets.cluster, 2, 0.06), 500, is_random=True),
    "correlated-noise": Family(tnr.datasets.correlated_noise, 500, is_random=True),
    "ising-4": Family(partial(tnr.datasets.tfim, 4, tnr.Uniform(0.2, 0.4)), 500, is_random=True),
}


def score_family(name: str, seed: int) -> Timing:
    """Generate the training data, fit it, and evaluate the generator on held-out states."""
    family = FAMILIES[name]
    data_seconds, _, data = time_call(
        lambda: family.generate_states(size=family.training_size, seed=2 * seed)
    )
    seconds, cpu_seconds, result = time_call(
        lambda: tnr.fit(data, seed=seed, progress=False, **family.fit_options)
    )
    generator: Any = result.generator
    held_out = family.generate_states(size=HELD_OUT_COUNT, seed=2 * seed + 1)
    if family.is_random:
        samples = generator.sample(HELD_OUT_COUNT, seed=seed)
    else:
        samples = generator.states(generator.noise.quantiles(HELD_OUT_COUNT))
    report: Any = tnr.evaluate(samples, held_out, train=data)
    values = {
        "W": report.wasserstein,
        "constant / W": report.constant_baseline / report.wasserstein,
        "W / training": report.wasserstein / report.training_baseline,
        "spread": report.spread,
        "layers": generator.layers,
        "noise dims": generator.noise.dims,
        "data s": data_seconds,
    }
    return Timing(seconds, cpu_seconds, 0, values=values)


@click.command(cls=Command)
@click.option("--only", multiple=True, type=click.Choice(list(FAMILIES)), help="Repeatable.")
@click.option(
    "--seeds",
    "seed_count",
    type=click.IntRange(1),
    default=1,
    help="Print medians over this many seeds.",
)
def main(only: tuple[str, ...], seed_count: int) -> None:
    """Fit each family in a new process, and print its error, time and peak memory."""
    for index, name in enumerate(only or FAMILIES):
        timings = (
            run_in_subprocess("quality.score_family", name, seed) for seed in range(seed_count)
        )
        runs = [
            timing.values | {"fit s": timing.seconds, "peak MB": timing.peak_memory / 2**20}
            for timing in timings
        ]
        if index == 0:
            click.echo(" " * 16 + "".join(f"{column:>14}" for column in runs[0]))
        medians = np.median([list(run.values()) for run in runs], axis=0)
        click.echo(f"{name:16}" + "".join(f"{median:14.3g}" for median in medians))


if __name__ == "__main__":
    main()
