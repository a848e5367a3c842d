"""Differentiate a trained circuit in its input, the field, to get the fidelity susceptibility."""

import argparse
from pathlib import Path

import jax
import numpy as np
from matplotlib.figure import Figure

import tnreupload as tnr

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="a few qubits and steps")
parser.add_argument("--out", default="results/fidelity_susceptibility.png", help="the figure")
parser.add_argument("--force", action="store_true", help="replace an existing figure")
options = parser.parse_args()
if not options.force and Path(options.out).exists():
    parser.error(f"{options.out} exists. Give another --out, or --force.")
tnr.check_output(options.out, overwrite=True)
qubits, layer_count, steps = (4, 2, 80) if options.quick else (50, 3, 1200)

# A derivative amplifies the fit's error, most of all at the ends of the range. So the fields are
# denser there, the degree is low, and a fixed depth and step count train past the default goal.
data = tnr.datasets.tfim(qubits, 1.35 + 0.25 * np.polynomial.chebyshev.chebpts2(41))
circuit = tnr.Staircase(layer_count, degree=7)
generator = tnr.fit(data, condition="field", circuit=circuit, steps=steps).generator
print(generator)


def compute_log_fidelity(shift, field):
    """Return log|<psi(g)|psi(g + shift)>|, which is -chi shift**2 / 2 for a small shift."""
    first, second = (generator.apply(generator.params, g) for g in (field, field + shift))
    return first.log_overlaps(second)[0, 0]


def compute_exact_susceptibility(field):
    """Return |dW/dg|**2 / 8, for W the polar factor of the free-fermion matrix."""
    u, energies, vh = np.linalg.svd(field * np.eye(qubits) + np.eye(qubits, k=1))
    derivative = u.T @ vh.T
    return (((derivative - derivative.T) / np.add.outer(energies, energies)) ** 2).sum() / 8


fields = np.linspace(1.1, 1.6, 38)
compute_curvatures = jax.jit(jax.vmap(jax.jacfwd(jax.jacfwd(compute_log_fidelity)), (None, 0)))
with jax.enable_x64(True):
    susceptibilities = -np.asarray(compute_curvatures(0.0, fields))
exact = np.array([compute_exact_susceptibility(field) for field in fields])
relative_errors = susceptibilities / exact - 1
print(f"Worst deviation from free fermions: {np.abs(relative_errors).max():.3%}")

figure = Figure(figsize=(8, 3.4), layout="constrained")
left, right = figure.subplots(1, 2)
left.plot(fields, exact / qubits, color="#8c96a3", lw=4, label="free fermions")
left.plot(fields, susceptibilities / qubits, "o", color="#d1495b", ms=3, label="circuit")
left.set(xlabel="field $g$", ylabel=r"fidelity susceptibility $\chi_F / N$")
left.legend(frameon=False)
right.plot(fields, 100 * relative_errors, "o-", color="#d1495b", ms=3)
right.set(xlabel="field $g$", ylabel="relative error (%)")
figure.suptitle(f"Ising chain of {qubits} qubits, from the circuit's derivative in $g$")
tnr.plots.save(options.out, figure, overwrite=options.force)
print(f"Wrote {options.out}")
