"""Learn imported, complex states: |0...0> evolved under the critical Ising chain."""

import argparse

import numpy as np
import quimb
from scipy.sparse.linalg import expm_multiply

import tnreupload as tnr

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="a few qubits and steps")
quick = parser.parse_args().quick
qubits, circuit, steps = (3, tnr.Staircase(2), 60) if quick else (10, None, None)


def evolve_zero_state(size, start_time=0.2, end_time=0.8):
    """Return the states at the midpoints of `size` equal bins of time."""
    times = tnr.Uniform(start_time, end_time).quantiles(size)
    # quimb's operators are spins, which are half the Pauli matrices.
    hamiltonian = quimb.ham_ising(qubits, jz=-4, bx=2, cyclic=False, sparse=True)
    zero_state = np.eye(1, 2**qubits)[0]
    vectors = expm_multiply(-1j * hamiltonian, zero_state, times[0], times[-1], size)
    return tnr.Ensemble.from_dense(vectors, labels={"time": times})


data, held_out = evolve_zero_state(100), evolve_zero_state(1000)
result = tnr.fit(data, circuit=circuit, steps=steps)
generator = result.generator
print(generator, generator.resources, sep="\n")

# Quantiles in place of random draws leave the model's own error, with no sampling noise.
report = tnr.evaluate(generator.states(generator.noise.quantiles(1000)), held_out)
print(report)
