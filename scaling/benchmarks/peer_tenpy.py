"""TeNPy's two-site DMRG, with the parity conserved."""

import tenpy

from .timing import Timing
from .warm_dmrg import DISCARDED_WEIGHT, ENERGY_TOLERANCE, MAX_BOND, time_warm_starts
from .workloads import Workload


def time_ground_states(workload: Workload) -> Timing:
    def run_dmrg(field: float, previous: tenpy.MPS | None) -> tuple[float, tenpy.MPS]:
        chain = tenpy.TFIChain({"L": workload.qubits, "g": field, "conserve": "parity"})
        if previous is None:
            previous = tenpy.MPS.from_lat_product_state(chain.lat, [["up"]])
        truncation = {"chi_max": MAX_BOND, "trunc_cut": DISCARDED_WEIGHT**0.5}
        tolerances = {"max_E_err": ENERGY_TOLERANCE, "max_S_err": 1.0}
        options = {"trunc_params": truncation, "mixer": False, "combine": True, **tolerances}
        return tenpy.TwoSiteDMRGEngine(previous.copy(), chain, options).run()

    return time_warm_starts(workload, run_dmrg)
