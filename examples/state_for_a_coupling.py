"""Train one circuit whose input is the Ising chain's field, and test it at unseen fields."""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import tnreupload as tnr

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="a few qubits and steps")
parser.add_argument("--out", default="results/state_for_a_coupling.png", help="the figure")
parser.add_argument("--force", action="store_true", help="replace an existing figure")
options = parser.parse_args()
if not options.force and Path(options.out).exists():
    parser.error(f"{options.out} exists. Give another --out, or --force.")
tnr.check_output(options.out, overwrite=True)
qubits, circuit, steps = (6, tnr.Staircase(2), 60) if options.quick else (50, None, None)

fields = np.linspace(1.2, 1.6, 40)
data = tnr.datasets.tfim(qubits, fields)
generator = tnr.fit(data, condition="field", circuit=circuit, steps=steps).generator
print(generator)

test_fields = (fields[1:] + fields[:-1]) / 2
generated, dmrg = generator.states(test_fields), tnr.datasets.tfim(qubits, test_fields)
infidelity = 1 - np.abs(np.diag(tnr.overlaps(generated, dmrg))) ** 2
bond_energies = -(qubits - 1) * generated.expectation("ZZ")
energies = bond_energies - qubits * test_fields * generated.expectation("X")
# The chain maps to free fermions, whose energies are this matrix's singular values.
exact_energies = [
    -np.linalg.svdvals(g * np.eye(qubits) + np.eye(qubits, k=1)).sum() for g in test_fields
]
energy_error = np.abs(energies - exact_energies) / qubits
print(f"At {len(test_fields)} unseen fields:")
print(f"  worst infidelity             {infidelity.max():.1e}")
print(f"  worst energy error per site  {energy_error.max():.1e}")


def compute_correlation_length(states):
    """Return the second-moment length of <Z Z> about the middle of the chain. Here <Z> is zero."""
    correlations = states.correlations("ZZ")[:, qubits // 2]
    distances = np.arange(qubits) - qubits // 2
    return np.sqrt(correlations @ distances**2 / (2 * correlations.sum(1)))


observables = {
    r"magnetisation $\langle X \rangle$": lambda states: states.expectation("X"),
    "correlation length (sites)": compute_correlation_length,
    "half-chain entropy (bits)": lambda states: states.entropy(),
}
figure = Figure(figsize=(10.5, 3.6), layout="constrained")
for axes, (name, observable) in zip(figure.subplots(1, 3), observables.items(), strict=True):
    axes.plot(test_fields, observable(dmrg), color="#8c96a3", lw=4, label="DMRG")
    axes.plot(test_fields, observable(generated), "o", color="#d1495b", ms=3, label="circuit")
    axes.set(xlabel="field $g$", ylabel=name)
figure.axes[0].legend(frameon=False)
figure.suptitle(f"Ising chain of {qubits} qubits, at fields that training never saw")
tnr.plots.save(options.out, figure, overwrite=options.force)
print(f"Wrote {options.out}")
