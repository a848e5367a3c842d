"""Learn the Ising ground states over a range of fields from the energy alone, with no data."""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import tnreupload as tnr

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="a few qubits and steps")
parser.add_argument("--out", default="results/energy_minimization.png", help="the figure")
parser.add_argument("--force", action="store_true", help="replace an existing figure")
options = parser.parse_args()
if not options.force and Path(options.out).exists():
    parser.error(f"{options.out} exists. Give another --out, or --force.")
tnr.check_output(options.out, overwrite=True)
qubits, circuit, steps = (4, tnr.Staircase(2), 150) if options.quick else (50, None, None)


def compute_energies(states, fields):
    """Return <-sum ZZ - g sum X>. It takes `TracedStates` in training, and an `Ensemble` after."""
    return -(qubits - 1) * states.expectation("ZZ") - qubits * fields * states.expectation("X")


result = tnr.fit_objective(
    compute_energies, qubits=qubits, noise=tnr.Uniform(1.2, 1.6), circuit=circuit, steps=steps
)
print(result.generator)

fields = np.linspace(1.2, 1.6, 81)
# The chain maps to free fermions, whose energies are this matrix's singular values.
exact = [-np.linalg.svdvals(g * np.eye(qubits) + np.eye(qubits, k=1)).sum() for g in fields]
errors_by_depth = {
    stage.layers: (compute_energies(stage.states(fields), fields) - exact) / qubits
    for stage in result.stages
}
errors = errors_by_depth[result.generator.layers]
print(f"Energy error per site, over the whole range: {errors.min():.1e} to {errors.max():.1e}")

figure = Figure(figsize=(8, 3.4), layout="constrained")
left, right = figure.subplots(1, 2)
left.plot(fields, np.divide(exact, qubits), color="#8c96a3", lw=4)
left.plot(fields[::4], (np.divide(exact, qubits) + errors)[::4], "o", color="#d1495b", ms=3)
left.legend(["free fermions", "circuit"], frameon=False)
left.set(xlabel="field $g$", ylabel="energy per site")
for depth, stage_errors in errors_by_depth.items():
    right.semilogy(fields, stage_errors, label=depth)
right.legend(title="layers", frameon=False)
right.set(xlabel="field $g$", ylabel="energy error per site")
figure.suptitle(f"Ising chain of {qubits} qubits, trained on its energy alone")
tnr.plots.save(options.out, figure, overwrite=options.force)
print(f"Wrote {options.out}")
