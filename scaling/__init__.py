"""The shipped studies and the benchmarks, which run from a checkout."""
