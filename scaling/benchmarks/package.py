"""This package's implementation of each benchmark."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import quimb.tensor  # noqa: F401  (imports are excluded from the timings)
from jaxtyping import Float

import tnreupload as tnr

from . import workloads
from .timing import Timing, Values, time_call, time_warm_calls
from .workloads import Workload

_REFERENCE_OPERATION_COUNT = 1e10


def get_device_name() -> str:
    return str(jax.devices()[0].device_kind)


def time_gradient(workload: Workload) -> Timing:
    generator, data, noise = _load_training_inputs(workload)
    [plan] = workload.load_arrays("plan")
    cost = "linear" if workload.kind == "paper" else "log"

    def build_step() -> Callable[[], Values]:
        loss = tnr.TransportLoss(generator, data, noise, cost=cost)
        return lambda: dict(zip(("loss", "gradient"), loss.value_and_grad(plan), strict=True))

    return time_warm_calls(build_step)


def time_round(workload: Workload) -> Timing:
    """Time one exact plan, and the gradient descent under it."""
    generator, data, noise = _load_training_inputs(workload)
    tnr.transport_plan(np.eye(2))  # imports POT

    def build_round() -> Callable[[], Values]:
        loss = tnr.TransportLoss(generator, data, noise)

        def run_round() -> Values:
            plan = tnr.transport_plan(loss.costs())
            return workloads.run_gradient_descent(
                lambda params: loss.value_and_grad(plan, params), generator.params
            )

        return run_round

    return time_warm_calls(build_round)


def time_fit(workload: Workload) -> Timing:
    generator, data, _ = _load_training_inputs(workload)
    tnr.transport_plan(np.eye(2))  # imports POT

    def run_fit() -> Values:
        steps = workloads.OPTIMIZER_STEP_COUNT
        result = tnr.fit(data, start=generator, steps=steps, transport="exact", progress=False)
        return {"last_loss": result.losses[-1]}

    timing = time_warm_calls(lambda: run_fit)
    timing.note = "a whole call, with its own optimiser, plans and checks"
    return timing


def time_column_operations(workload: Workload) -> Timing:
    """Time a gradient that contracts every pair, per 1e10 of the operations that it needs."""
    circuit_bond, multiplication_count = 2**workload.layer_count, 0
    for site in workload.load_sites():
        left, _, right = site.shape[1:]
        site_cost = 2 * circuit_bond * left * right
        gate_cost = 2 * circuit_bond * right * (4 * workload.layer_count - 2)
        # The backward pass repeats both products, and adds the gradient of the gates.
        multiplication_count += 2 * site_cost + 3 * gate_cost
    operation_count = 2 * multiplication_count * workload.draw_count * workload.state_count
    return _normalize_by_operations(time_gradient(workload), operation_count)


def time_matrix_operations(workload: Workload) -> Timing:
    """Time NumPy's matrix product, per 1e10 operations."""
    size = 20 * workload.qubits
    matrix = np.random.RandomState(0).normal(size=(size, size))
    timing = time_warm_calls(lambda: lambda: {"product": (matrix @ matrix)[0]})
    return _normalize_by_operations(timing, 2 * size**3)


def _normalize_by_operations(timing: Timing, operation_count: float) -> Timing:
    note = f"{operation_count / timing.seconds / 1e9:.3g} GFLOP/s"
    return timing.scale_seconds(_REFERENCE_OPERATION_COUNT / operation_count, note)


def time_ground_states(workload: Workload) -> Timing:
    warmup = time_call(lambda: tnr.datasets.tfim(20, workload.fields))
    call = time_call(lambda: tnr.datasets.tfim(workload.qubits, workload.fields))
    energies: Any = call.result.energies
    values = workloads.compute_energy_error(workload, energies[workload.checked_indices])
    note = f"error {values['energy_error']:.1e}"
    return Timing(call.seconds, call.cpu_seconds, warmup.seconds, values=values, note=note)


def time_overlaps(workload: Workload) -> Timing:
    def compute_overlaps() -> Values:
        # Each call loads the files, so that it cannot use what an earlier call cached.
        ensembles = (tnr.load(workload.directory / name) for name in ("data.h5", "other.h5"))
        sampled = workload.sampled_states
        return {"magnitudes": np.abs(tnr.overlaps(*ensembles)[sampled, sampled])}

    timing = time_warm_calls(lambda: compute_overlaps)
    timing.note = "with loading both files"
    return timing


def time_measurement(workload: Workload) -> Timing:
    data = tnr.load(workload.directory / "data.h5", kind="ensemble")

    def measure_states() -> Values:
        return workloads.estimate_zz_correlation(data.measure(workloads.SHOT_COUNT, seed=0)[0])

    return time_warm_calls(lambda: measure_states)


def _load_training_inputs(workload: Workload) -> tuple[Any, Any, Float[np.ndarray, " draw"]]:
    """Return the generator, the data and the noise values, after all imports and JAX's start."""
    jax.devices()
    for name in "fit", "TransportLoss":
        getattr(tnr, name)  # public names import their modules on first use
    generator, data = (tnr.load(workload.directory / name) for name in ("generator.h5", "data.h5"))
    return generator, data, workload.load_arrays("xs")[0]
