"""The two training methods that every experiment compares."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import optax

import tnreupload as tnr

PAPER, DEFAULT = METHODS = ("paper's recipe", "default training")

LEARNING_RATE = 0.05
REGULARIZATION = 0.01
EPOCH_COUNT, QUICK_EPOCH_COUNT = 1000, 60


def fit_data(
    data: tnr.Ensemble | Mapping[str, tnr.Ensemble], method: str, quick: bool, **options: Any
) -> tnr.FitResult:
    """Call `tnr.fit` with the paper's recipe, or with its own defaults."""
    if method == PAPER:
        options |= {"cost": "linear", "transport": "sinkhorn", "regularization": REGULARIZATION}
    return _run_fit(tnr.fit, data, method, quick, options)


def fit_objective(
    objective: Callable[..., Any], method: str, quick: bool, **options: Any
) -> tnr.FitResult:
    """Call `tnr.fit_objective` with the paper's recipe, or with its own defaults."""
    return _run_fit(tnr.fit_objective, objective, method, quick, options)


def _run_fit(
    fit_function: Callable[..., tnr.FitResult],
    target: object,
    method: str,
    quick: bool,
    options: dict[str, Any],
) -> tnr.FitResult:
    if method == PAPER:
        steps = QUICK_EPOCH_COUNT if quick else EPOCH_COUNT
        options |= {"optimizer": optax.adam(LEARNING_RATE), "steps": steps}
        options |= {"draws": "fresh", "start": "random"}
    with warnings.catch_warnings():
        # Some fits are expected to be worse than the baseline, and their tables show it.
        warnings.filterwarnings("ignore", "The fit is no better than the constant baseline")
        result = fit_function(target, progress=False, **options)
    if result.stop is tnr.Stop.INTERRUPTED:
        raise KeyboardInterrupt  # an incomplete fit must not reach a table
    return result
