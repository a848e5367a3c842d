"""Learn a two-dimensional family: the Ising chain with both of its fields varying.

`fit` uses no labels. It infers from the overlaps that it needs two noise dimensions.
"""

import argparse

import tnreupload as tnr

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="a few qubits and steps")
quick = parser.parse_args().quick
qubits, circuit, steps = (4, tnr.Staircase(2), 40) if quick else (16, None, None)

fields = {"field": tnr.Uniform(1.2, 1.6), "longitudinal": tnr.Uniform(0.05, 0.3)}
data = tnr.datasets.tfim(qubits, **fields, size=400, seed=0)
held_out = tnr.datasets.tfim(qubits, **fields, size=1000, seed=1)

result = tnr.fit(data, circuit=circuit, steps=steps)
print(f"Noise: {result.generator.noise}")
report = tnr.evaluate(result.generator.sample(1000, seed=2), held_out, train=data)
print(report)
