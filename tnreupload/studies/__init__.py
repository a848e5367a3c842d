"""Studies: many runs that differ in a few settings, with one table of results and figures."""
