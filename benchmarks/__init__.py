"""Benchmarks of rlfast beside its peers. `pytest benchmarks` runs them."""
