"""The values and the visits of a given policy."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rlfast import _checks as check
from rlfast.exact.markov import Chain, Vector, backup, check_horizon
from rlfast.finite.outcomes import start_distribution


def chain(mdp: object, policy: object) -> tuple[Any, Vector]:
    """Return the sparse transition matrix P and the mean rewards r. A row of P lacks the chance of an ending."""
    markov = Chain.of(mdp, policy)
    return markov.P, markov.r


def state_values(mdp: object, policy: object, *, gamma: float, horizon: int | None = None) -> Vector:
    """Return each state's expected discounted return, `[S]`."""
    return Chain.of(mdp, policy).values(check.fraction("gamma", gamma), check_horizon(horizon))


def action_values(mdp: object, policy: object, *, gamma: float, horizon: int | None = None) -> Vector:
    """Return each action's expected discounted return, `[S, A]`; -∞ where it is not allowed."""
    markov, gamma, horizon = Chain.of(mdp, policy), check.fraction("gamma", gamma), check_horizon(horizon)
    if horizon == 0:
        return np.where(markov.table.allowed, 0, -np.inf)
    return backup(markov.table, gamma, markov.values(gamma, horizon and horizon - 1))


def stationary_distribution(mdp: object, policy: object) -> Vector:
    """Return the long-run share of time in each state; for an episodic task, the share of visits from the start."""
    return Chain.of(mdp, policy).stationary


def differential_values(mdp: object, policy: object) -> Vector:
    """Return the solution of v = r − r̄ + P v whose stationary mean is 0, for a task that never ends."""
    return Chain.of(mdp, policy).differential()[1]


def check_start(markov: Chain, start: ArrayLike | None) -> Vector:
    """A distribution from a state or a distribution; by default the MDP's own."""
    return markov.table.start if start is None else start_distribution(start, markov.size)


def occupancy(
    mdp: object, policy: object, *, gamma: float, start: ArrayLike | None = None, horizon: int | None = None
) -> Vector:
    """Return the discounted visits to each state, Σ_t γ^t P(s_t = s). They are not normalised."""
    markov = Chain.of(mdp, policy)
    return markov.occupancy(check.fraction("gamma", gamma), check_start(markov, start), check_horizon(horizon))
