"""The peers' method for a dataset: one DMRG run for each field, started from the previous state."""

from collections.abc import Callable

from .timing import Timing, time_call
from .workloads import Workload, compute_energy_error

MAX_BOND = 16
DISCARDED_WEIGHT = 1e-12
ENERGY_TOLERANCE = 1e-6


def time_warm_starts[State](
    workload: Workload, run_dmrg: Callable[[float, State | None], tuple[float, State]]
) -> Timing:
    """Time `run_dmrg(field, previous)` at the checked fields, and scale the time to all fields."""
    fields, indices = workload.fields, workload.checked_indices
    cold = time_call(lambda: [run_dmrg(fields[index - 1], None)[1] for index in indices])
    runs = list(zip(fields[indices], cold.result, strict=True))
    run_dmrg(*runs[0])
    warm = time_call(lambda: [run_dmrg(*run)[0] for run in runs])
    values = compute_energy_error(workload, warm.result)
    note = f"error {values['energy_error']:.1e}; scaled up from {len(runs)} warm starts"
    timing = Timing(warm.seconds, warm.cpu_seconds, cold.seconds, values=values)
    return timing.scale_seconds(workload.state_count / len(runs), note)
