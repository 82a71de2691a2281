"""QuantEcon's modified policy iteration, with the best number of sweeps that we found for each problem."""

import numpy as np
from quantecon.markov import DiscreteDP

from benchmarks.workloads import GAMMA, sparse_mdp


def solve(problem):
    rewards, matrix = sparse_mdp(problem)
    model = DiscreteDP(rewards.ravel(), matrix, GAMMA, *np.divmod(np.arange(rewards.size), rewards.shape[1]))

    def work():
        model.solve("mpi", epsilon=1e-6, max_iter=100_000, k={"random": 5, "grid": 20}[problem])
        return 1

    return work
