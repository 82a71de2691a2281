"""Optimal values and policies."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rlfast import _checks as check
from rlfast._native import core
from rlfast.acting import policy_table
from rlfast.exact.markov import Chain, Vector, backup, check_horizon, table_of
from rlfast.finite.table import Table

_ROUNDING = 1e-14  # of the largest value: differences below this are not real


@dataclass(frozen=True, eq=False)
class Solution:
    """`values` `[S]`, `action_values` `[S, A]`, an optimal `policy` `[S]`, and a mask of all `optimal_actions`.

    With a horizon, `policy` is `[horizon, S]` and the others are for the first step.
    """

    values: Vector
    action_values: Vector
    policy: NDArray[np.int64]
    optimal_actions: NDArray[np.bool_]


def solve(mdp: object, *, gamma: float, horizon: int | None = None, tolerance: float = 1e-8) -> Solution:
    """Return the optimum. The values are within `tolerance` of it, or as close as float64 allows.

    Actions within twice that of the best count as optimal. With γ = 1, some of them may only put off the end for
    ever; `policy` never does.
    """
    table, gamma, tolerance = table_of(mdp), check.fraction("gamma", gamma), check.positive("tolerance", tolerance)
    if (horizon := check_horizon(horizon)) is not None:
        values, q, policy = _backward_induction(table, gamma, horizon)
    elif gamma == 1:
        values, q, policy = _policy_iteration(table, gamma, _ending_policy(table))
    else:
        converged, values, q, policy = table.native.iterate_values(gamma, tolerance, check.threads(None))
        if not converged:
            values, q, policy = _policy_iteration(table, gamma, policy)
    if not np.isfinite(values).all():
        raise ValueError("the values overflow")
    slack = 2 * max(tolerance, _ROUNDING * abs(values).max())
    return Solution(values, q, policy, q >= (values - slack)[:, None])


def _backward_induction(table: Table, gamma: float, horizon: int) -> tuple[Vector, Vector, NDArray[np.int64]]:
    core.require_memory(8 * horizon * table.num_states, f"horizon={horizon}")
    values, q = np.zeros(table.num_states), np.where(table.allowed, 0, -np.inf)
    policy = np.empty((horizon, table.num_states), np.int64)
    for actions in policy[::-1]:
        q = backup(table, gamma, values)
        values = np.take_along_axis(q, q.argmax(1, out=actions)[:, None], 1)[:, 0]
    return values, q, policy


def _ending_policy(table: Table) -> NDArray[np.int64]:
    """One whose values are finite at γ = 1. Strict improvements keep them so, unless the optimum is infinite."""
    policy = table.native.find_exits(True)
    if policy.min() < 0:
        raise ValueError(
            f"with gamma=1 the return has no limit: from state {policy.argmin()} every policy is paid for ever; "
            "give gamma below 1, or a horizon"
        )
    return policy


def _policy_iteration(
    table: Table, gamma: float, policy: NDArray[np.int64]
) -> tuple[Vector, Vector, NDArray[np.int64]]:
    margin, seen = _ROUNDING, set()
    while True:
        values = Chain(table, policy_table(policy, table.spaces)).values(gamma)
        if (key := hash(policy.tobytes())) in seen:  # the solver's rounding error passed for an improvement
            margin *= 10
        seen.add(key)
        if not table.native.improve_policy(gamma, margin * abs(values).max(), values.copy(), policy):
            return values, backup(table, gamma, values), policy
