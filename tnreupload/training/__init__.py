"""Fitting a generator: its start, its objective and the loop."""
