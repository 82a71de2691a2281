"""Plain Python and NumPy versions of rlfast's algorithms: the slow end of the benchmarks, and the tests' oracle."""
