"""The transport loss under a given plan, as JAX computes it: terms, approximations, execution."""
