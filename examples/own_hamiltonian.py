"""Learn the ground states of your own Hamiltonian: a frustrated Ising chain.

H = -sum Z_n Z_{n+1} + k sum Z_n Z_{n+2} - 1.5 sum X_n, for k in [0, 0.4].
"""

import argparse

import tnreupload as tnr

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="a few qubits and steps")
quick = parser.parse_args().quick
qubits, circuit, steps = (4, tnr.Staircase(2), 40) if quick else (24, tnr.Staircase(3), None)

terms = {"ZZ": -1, "ZIZ": "k", "X": -1.5}
frustration = tnr.Uniform(0, 0.4)
data = tnr.datasets.ground_states(qubits, terms, {"k": frustration}, size=100, seed=0)
held_out = tnr.datasets.ground_states(qubits, terms, {"k": frustration.quantiles(1000)})
print(f"{len(data)} states from {data.provenance['dmrg_runs']} runs of DMRG")
print(f"Sectors: {data.provenance['sectors']}; energy error: {data.energy_errors.max():.0e}")

result = tnr.fit(data, circuit=circuit, steps=steps)
report = tnr.evaluate(result.generator.sample(1000, seed=1), held_out, train=data)
print(report)
