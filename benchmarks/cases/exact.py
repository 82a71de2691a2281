import rlfast as rl
from benchmarks.baselines import exact
from benchmarks.workloads import GAMMA, sparse_mdp


def solve(problem):
    rewards, matrix = sparse_mdp(problem)
    mdp = rl.FiniteMDP(matrix, rewards)
    return lambda: bool(rl.exact.solve(mdp, gamma=GAMMA, tolerance=1e-6))


def value_iteration(problem):
    rewards, matrix = sparse_mdp(problem)
    return lambda: exact.value_iteration(matrix, rewards, GAMMA, 1e-6) is not None
