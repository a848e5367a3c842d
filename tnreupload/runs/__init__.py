"""A complete job, from a validated config to its output directory."""
