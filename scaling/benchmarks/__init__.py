"""Benchmarks of speed, memory and accuracy: `python -m scaling.benchmarks`."""
