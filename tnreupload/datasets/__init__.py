"""Ensembles to learn from: ground states of spin chains, and few-qubit benchmark sets."""

from .few_qubit import cluster, correlated_noise, ring
from .spin_models import ground_states, tfim, xxz

__all__ = ["cluster", "correlated_noise", "ground_states", "ring", "tfim", "xxz"]
