"""Circuits: their gates, initialisation, growth, decomposition and serialisation."""

# Importing a circuit registers its kind.
from . import staircase, reuploading  # noqa: F401, I001
