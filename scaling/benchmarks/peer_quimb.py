"""quimb's DMRG, overlaps and sampling, in loops over states."""

import numpy as np
import quimb.tensor as qtn

from . import warm_dmrg, workloads
from .timing import Timing, Values, time_warm_calls
from .workloads import Workload

_MAX_SWEEPS = 20


def time_ground_states(workload: Workload, max_warm_sweeps: int = _MAX_SWEEPS) -> Timing:
    def run_dmrg(
        field: float, previous: qtn.MatrixProductState | None
    ) -> tuple[float, qtn.MatrixProductState]:
        dmrg = qtn.DMRG2(
            qtn.MPO_ham_ising(workload.qubits, j=-4, bx=2 * field),
            bond_dims=warm_dmrg.MAX_BOND,
            cutoffs=warm_dmrg.DISCARDED_WEIGHT,
            p0=qtn.MPS_computational_state("+" * workload.qubits) if previous is None else previous,
        )
        max_sweeps = _MAX_SWEEPS if previous is None else max_warm_sweeps
        dmrg.solve(tol=warm_dmrg.ENERGY_TOLERANCE, max_sweeps=max_sweeps)
        return dmrg.energy, dmrg.state

    return warm_dmrg.time_warm_starts(workload, run_dmrg)


def time_single_sweep_ground_states(workload: Workload) -> Timing:
    """Skip the second sweep, which would only confirm that a warm start has converged."""
    return time_ground_states(workload, max_warm_sweeps=1)


def time_overlaps(workload: Workload) -> Timing:
    bras, kets = _load_states(workload, "data"), _load_states(workload, "other")

    def compute_overlaps() -> Values:
        return {"magnitudes": np.abs([[ket.overlap(bra) for ket in kets] for bra in bras])}

    pair_count = len(bras) * len(kets)
    return time_warm_calls(lambda: compute_overlaps).scale_seconds(
        workload.state_count**2 / pair_count, f"scaled up from {pair_count} pairs"
    )


def time_measurement(workload: Workload) -> Timing:
    state = _load_states(workload, "data")[0]

    def measure_state() -> Values:
        outcomes = [bits for bits, _ in state.sample(workloads.SHOT_COUNT, seed=0)]
        return workloads.estimate_zz_correlation(np.array(outcomes))

    timing = time_warm_calls(lambda: measure_state)
    return timing.scale_seconds(workload.state_count, "scaled up from one state")


def _load_states(workload: Workload, name: str) -> list[qtn.MatrixProductState]:
    """Return MPS that all have one shape, so that quimb plans their contraction only once."""
    first, *middle, last = workload.load_sites(name)
    sites = [first[:, 0], *middle, last[..., 0]]
    return [qtn.MatrixProductState(state, shape="lpr") for state in zip(*sites, strict=True)]
