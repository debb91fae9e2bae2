"""Real containers on a private node, for the system tests and the benchmarks."""
