"""Random generators of every kind, each with its independent gate list."""

import numpy as np
import reference as ref

import tnreupload as tnr

KINDS = ["real", "complex", "chain", "ring", "cz"]


def build_random_generator(kind, qubits, layers, seed=0, scale=1.0):
    """Return a random generator on noise in [-1, 1], and its reference gate list by noise."""
    random = np.random.RandomState(seed)
    if kind in ("real", "complex"):
        angles = {"real": (1, 6), "complex": (3, 15)}[kind][qubits > 1]
        params = scale * random.standard_normal((3, layers, max(qubits - 1, 1), angles))
        return tnr.Generator(tnr.Staircase(), params), lambda x: ref.list_staircase_gates(params, x)
    theta = scale * random.standard_normal((layers, qubits, 3))
    generator = tnr.Generator(tnr.Reuploading(layers, kind), theta, tnr.Uniform(-1, 1))
    return generator, lambda x: ref.list_reuploading_gates(theta, x, kind)
