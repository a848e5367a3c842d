"""Ensembles of states: their storage, overlaps and observables."""
