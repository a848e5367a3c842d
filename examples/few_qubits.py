"""Learn families other than a simple arc: clouds, a closed curve, crossing curves and clusters."""

import argparse

import tnreupload as tnr
from tnreupload import datasets

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="two tasks, with few states and steps")
quick = parser.parse_args().quick


def generate_two_clusters(size, seed):
    ordered = datasets.tfim(4, tnr.Uniform(0.2, 0.4), size=size // 2, seed=seed)
    return ordered + datasets.tfim(4, tnr.Uniform(1.8, 2.4), size=size // 2, seed=seed)


tasks = {
    "ring": lambda size, seed: datasets.ring(size, seed=seed),
    "two clusters": generate_two_clusters,
    "cloud, one qubit": lambda size, seed: datasets.cluster(1, 0.08, size, seed=seed),
    "cloud, two qubits": lambda size, seed: datasets.cluster(2, 0.06, size, seed=seed),
    "crossing curves": lambda size, seed: datasets.correlated_noise(size, seed=seed),
}
size, circuit, steps = (100, tnr.Staircase(2), 40) if quick else (500, None, None)

reports = {}
print(f"{'Task':18} {'Noise dims':>10} {'W':>9} {'Training set':>12} {'Constant':>9} {'Spread':>6}")
for name, generate_states in list(tasks.items())[: 2 if quick else None]:
    data = generate_states(size, seed=0)
    generator = tnr.fit(data, circuit=circuit, steps=steps).generator
    samples = generator.sample(2 * size, seed=1)
    report = reports[name] = tnr.evaluate(samples, generate_states(2 * size, seed=2), train=data)
    print(
        f"{name:18} {generator.noise.dims:10} {report.wasserstein:9.1e} "
        f"{report.training_baseline:12.1e} {report.constant_baseline:9.1e} {report.spread:6.2f}"
    )
