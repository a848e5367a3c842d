"""Run a trained generator in Qiskit Aer: without noise on 50 qubits, then with noise on a few.

Needs the `qiskit` extra.
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from qiskit.quantum_info import SparsePauliOp
from qiskit_aer.noise import NoiseModel, depolarizing_error
from qiskit_aer.primitives import EstimatorV2

import tnreupload as tnr

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="a few qubits and steps")
parser.add_argument("--out", default="results/gate_noise.png", help="the figure")
parser.add_argument("--force", action="store_true", help="replace an existing figure")
options = parser.parse_args()
if not options.force and Path(options.out).exists():
    parser.error(f"{options.out} exists. Give another --out, or --force.")
tnr.check_output(options.out, overwrite=True)
large_qubits, small_qubits, steps, draw_count = (
    (4, 4, 40, 20) if options.quick else (50, 6, None, 200)
)
field = tnr.Uniform(1.3, 1.5)


def fit_ground_states(qubits, layers):
    data = tnr.datasets.tfim(qubits, field.quantiles(100))
    return tnr.fit(data, circuit=tnr.Staircase(layers), steps=steps)


def estimate_magnetisation(generator, noise, transform=lambda circuit: circuit, **backend_options):
    """Bind one row of angles for each noise value, and let Aer estimate the mean of X."""
    qubits = generator.qubits
    mean_x = SparsePauliOp.from_sparse_list([("X", [n], 1 / qubits) for n in range(qubits)], qubits)
    estimator = EstimatorV2(options={"backend_options": backend_options})
    job = estimator.run([(transform(generator.to_qiskit()), mean_x, generator.angles(noise))])
    return job.result()[0].data.evs


result = fit_ground_states(large_qubits, layers=2 if options.quick else 4)
held_out = tnr.datasets.tfim(large_qubits, field.quantiles(1000))
print(f"Quality against cost on {large_qubits} qubits\nLayers  CNOTs  CNOT depth  Model error")
for stage in result.stages:
    error = tnr.wasserstein(stage.states(stage.noise.quantiles(1000)), held_out)
    print(f"{stage.layers:6} {stage.resources.cnots:6} {stage.resources.depth:11} {error:12.1e}")

generator = result.generator
noise = generator.noise.quantiles(5)
aer_magnetisation = estimate_magnetisation(generator, noise, method="matrix_product_state")
difference = np.abs(aer_magnetisation - generator.states(noise).expectation("X")).max()
print(f"\nMagnetisation in Aer's MPS simulator: {aer_magnetisation.round(5)}")
print(f"Largest difference from `states`: {difference:.1e}")

generator = fit_ground_states(small_qubits, layers=2).generator
noise = generator.noise.quantiles(draw_count)
print(f"\nDepolarising noise on {small_qubits} qubits, {generator.resources.cnots} CNOTs")
magnetisation_by_rate = {}
for rate in 0, 0.003, 0.01:
    noise_model = NoiseModel()
    noise_model.add_all_qubit_quantum_error(depolarizing_error(rate, 2), "cx")
    values = estimate_magnetisation(
        generator, noise, method="density_matrix", noise_model=noise_model
    )
    magnetisation_by_rate[rate] = values
    print(f"  error {rate:.1%} a CNOT: mean {values.mean():.4f}, std {values.std():.4f}")

data_magnetisation = tnr.datasets.tfim(small_qubits, field.quantiles(1000)).expectation("X")
bins = np.histogram_bin_edges(
    np.concatenate([data_magnetisation, *magnetisation_by_rate.values()]), 40
)
figure = Figure(figsize=(7.5, 4), layout="constrained")
axes = figure.subplots()
axes.hist(data_magnetisation, bins, density=True, color="#c5cad1", label="data")
for rate, values in magnetisation_by_rate.items():
    axes.hist(values, bins, density=True, histtype="step", lw=2, label=f"{rate:.1%} error a CNOT")
axes.set(xlabel=r"magnetisation $\langle X \rangle$", ylabel="probability density")
axes.set_title(f"Gate noise on {small_qubits} qubits")
figure.legend(loc="outside lower center", ncols=4, frameon=False)
tnr.plots.save(options.out, figure, overwrite=options.force)
print(f"Wrote {options.out}")


def insert_idle_gates(circuit):
    """Return the circuit with an `id` for each CNOT time step that a used qubit waits."""
    scheduled, times = circuit.copy_empty_like(), {}

    def wait_until(qubit, time):
        for _ in range(time - times.get(qubit, time)):
            scheduled.id(qubit)

    for instruction in circuit.data:
        if len(instruction.qubits) == 2:
            start = max(times.get(qubit, 0) for qubit in instruction.qubits)
            for qubit in instruction.qubits:
                wait_until(qubit, start)
                times[qubit] = start + 1
        scheduled.append(instruction)
    for qubit in times:
        wait_until(qubit, max(times.values()))
    return scheduled


layout_qubits = 5 if options.quick else 10
data = tnr.datasets.tfim(layout_qubits, field.quantiles(100))
fields = field.quantiles(3)
expected = tnr.datasets.tfim(layout_qubits, fields).expectation("X")
noise_model = NoiseModel()
noise_model.add_all_qubit_quantum_error(depolarizing_error(0.003, 2), "cx")
noise_model.add_all_qubit_quantum_error(depolarizing_error(0.002, 1), "id")
print(
    f"\nError of the magnetisation on {layout_qubits} qubits, at 0.3% a CNOT and 0.2% an idle step"
)
print("Layout        CNOTs  CNOT depth  Without noise  With noise")
for name, length in ("whole chain", None), ("segments of 3", 3):
    circuit = tnr.Staircase(layers=2, segment_length=length)
    model = tnr.fit(data, circuit=circuit, condition="field", steps=steps).generator
    noisy = estimate_magnetisation(
        model, fields, insert_idle_gates, method="density_matrix", noise_model=noise_model
    )
    errors = [np.abs(x - expected).mean() for x in (model.states(fields).expectation("X"), noisy)]
    resources = model.resources
    print(f"{name:13} {resources.cnots:5} {resources.depth:11} {errors[0]:14.1e} {errors[1]:11.1e}")
