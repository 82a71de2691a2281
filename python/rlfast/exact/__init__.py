"""Exact answers for a `FiniteMDP` or a toy-text id, without its time limit unless `horizon` brings one in.

A `policy` is None (uniformly random), an array of actions `[S]` or probabilities `[S, A]`, or a policy object. What
has no answer raises `ValueError` and says why.
"""

from rlfast.exact.approximation import Fit, best_fit, td_fixed_point
from rlfast.exact.objectives import objective, policy_gradient
from rlfast.exact.optimal import Solution, solve
from rlfast.exact.prediction import (
    action_values,
    chain,
    differential_values,
    occupancy,
    state_values,
    stationary_distribution,
)

__all__ = [
    "Fit",
    "Solution",
    "action_values",
    "best_fit",
    "chain",
    "differential_values",
    "objective",
    "occupancy",
    "policy_gradient",
    "solve",
    "state_values",
    "stationary_distribution",
    "td_fixed_point",
]
