"""Tensor contraction: matrix product states, circuit columns and dense vectors."""
