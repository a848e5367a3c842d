"""Matrix product operators, held as one array (left, out, in, right) per site."""

import functools
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from . import mps

PAULI = {
    "I": np.eye(2),
    "X": np.array([[0.0, 1], [1, 0]]),
    "Y": np.array([[0, -1j], [1j, 0]]),
    "Z": np.diag([1.0, -1]),
}

REAL_PAULI = PAULI | {"Y": (1j * PAULI["Y"]).real}
"""The Pauli matrices with iY in place of Y."""


def build_pauli_product(letters: str) -> mps.Sites:
    """Return the product of one Pauli matrix on each site."""
    return [PAULI[letter][None, :, :, None] for letter in letters]


def build_pauli_sum(qubits: int, terms: Iterable[tuple[str, ArrayLike]]) -> mps.Sites:
    """Return the sum of Pauli strings, each at every position on the chain.

    A term's coefficient is one number, or one for each position. The tensors are real when every
    string has an even number of Y.
    """
    terms = [(string, factor) for string, factor in terms if len(string) <= qubits]
    channel_count = 2 + sum(len(string) - 1 for string, _ in terms)
    tensors = np.zeros((qubits, channel_count, 2, 2, channel_count), complex)
    tensors[:, 0, :, :, 0] = tensors[:, -1, :, :, -1] = np.eye(2)
    next_channel = 1
    for string, factor in terms:
        position_count = qubits - len(string) + 1
        channels = [0, *range(next_channel, next_channel + len(string) - 1), channel_count - 1]
        next_channel += len(string) - 1
        for k, letter in enumerate(string):
            matrix = PAULI[letter] * (1j if letter == "Y" else 1)
            if k == 0:
                weights = np.broadcast_to(factor, position_count) * (-1j) ** string.count("Y")
                matrix = weights[:, None, None] * matrix
            tensors[k : k + position_count, channels[k], :, :, channels[k + 1]] += matrix
    sites = list(cast_to_real_if_exact(tensors))
    sites[0] = sites[0][:1]
    sites[-1] = sites[-1][..., -1:]
    return sites


def cast_to_real_if_exact(array: np.ndarray) -> np.ndarray:
    return array if array.imag.any() else np.ascontiguousarray(array.real)


def multiply_operators(first: mps.Sites, second: mps.Sites) -> mps.Sites:
    """Return the operator product."""
    return [
        np.einsum("astb,ctud->acsubd", a, b).reshape(len(a) * len(b), 2, 2, -1)
        for a, b in zip(first, second, strict=True)
    ]


def add_operators(*summands: mps.Sites) -> mps.Sites:
    """Return the exact sum. Bond dimensions add."""
    chains = [[t.reshape(1, len(t), 4, -1) for t in summand] for summand in summands]
    return [site.reshape(site.shape[1], 2, 2, -1) for site in mps.add_states(chains)]


def mirror_operator(operator: mps.Sites) -> mps.Sites:
    """Reverse the sites, and the channels too, so that a regular form stays regular."""
    return [np.ascontiguousarray(t.swapaxes(0, -1)[::-1, ..., ::-1]) for t in operator[::-1]]


def compute_norm(*summands: mps.Sites) -> float:
    """Return the root mean square singular value of a sum of operators, free of cancellation."""
    chains = [[t.reshape(1, len(t), 4, -1) / np.sqrt(2) for t in summand] for summand in summands]
    return float(np.exp(mps.normalize_states(mps.add_states(chains))[1][0]))


def compute_distance(first: mps.Sites, second: mps.Sites) -> float:
    return compute_norm(first, [-second[0], *second[1:]])


def subtract_trace(operator: mps.Sites) -> tuple[mps.Sites, mps.Sites]:
    """Return two summands: the operator, and the multiple of 1 that cancels its trace."""
    mean = functools.reduce(np.matmul, (np.einsum("assb->ab", tensor) / 2 for tensor in operator))
    identity = build_pauli_product("I" * len(operator))
    return operator, [-mean.item() * identity[0], *identity[1:]]
