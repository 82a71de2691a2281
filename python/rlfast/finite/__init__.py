"""Finite Markov decision processes: one table gives both the simulator and the exact answers."""
