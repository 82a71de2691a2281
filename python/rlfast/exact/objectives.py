"""The three objectives of policy gradients, and their exact gradients."""

import numpy as np
from numpy.typing import ArrayLike

from rlfast import _checks as check
from rlfast._checks import Array
from rlfast._native import core
from rlfast.exact.markov import Chain, Vector, backup, check_horizon
from rlfast.exact.prediction import check_start
from rlfast.policies import SoftmaxPolicy


def _checked(kind: str, gamma: float | None, start: object, horizon: object) -> tuple[str, float]:
    kind = check.choice("kind", kind, ("start_value", "average_value", "average_reward"))
    if kind != "start_value" and (start is not None or horizon is not None):
        raise ValueError(f"start and horizon are for kind='start_value'; {kind!r} depends on neither")
    if gamma is None and kind != "average_reward":
        raise ValueError(f"kind={kind!r} needs gamma")
    gamma = 0 if gamma is None else check.fraction("gamma", gamma)
    if kind == "average_value" and gamma == 1:
        raise ValueError("kind='average_value' needs gamma below 1; its limit is kind='average_reward'")
    return kind, 0 if kind == "average_reward" else gamma  # r̄ is the average value at γ = 0


def objective(
    mdp: object,
    policy: object,
    *,
    gamma: float | None = None,
    kind: str = "start_value",
    start: ArrayLike | None = None,
    horizon: int | None = None,
) -> float:
    """Return the mean value over the start (`"start_value"`) or over the stationary distribution (`"average_value"`),
    or the reward per step in the long run (`"average_reward"`).
    """
    (kind, gamma), markov = _checked(kind, gamma, start, horizon), Chain.of(mdp, policy)
    if kind == "start_value":
        return float(check_start(markov, start) @ markov.values(gamma, check_horizon(horizon)))
    markov.require_continuing()
    return float(markov.stationary @ markov.r) / (1 - gamma)


def policy_gradient(
    mdp: object,
    policy: SoftmaxPolicy,
    *,
    gamma: float | None = None,
    kind: str = "start_value",
    start: ArrayLike | None = None,
    horizon: int | None = None,
) -> dict[str, Array]:
    """Return the gradient of `objective`, named and shaped like `policy.weights`."""
    if not isinstance(policy, SoftmaxPolicy):
        raise TypeError(f"only a SoftmaxPolicy has a policy gradient, not {policy!r}")
    (kind, gamma), markov = _checked(kind, gamma, start, horizon), Chain.of(mdp, policy)
    if kind != "start_value":
        errors = _pull(markov, markov.stationary, 1, markov.differential()[1]) / (1 - gamma)
    elif (horizon := check_horizon(horizon)) is None:
        errors = _pull(markov, markov.occupancy(gamma, check_start(markov, start)), gamma, markov.values(gamma))
    else:
        core.require_memory(8 * horizon * markov.size, f"horizon={horizon}")
        visits = [check_start(markov, start)]
        while len(visits) < horizon:
            visits.append(gamma * (visits[-1] @ markov.P))
        errors, values = np.zeros_like(markov.policy), np.zeros(markov.size)
        for weights in reversed(visits[:horizon]):
            errors += _pull(markov, weights, gamma, values)
            values = markov.r + gamma * (markov.P @ values)
    return policy._bound.layout.split(policy._function.gradient(markov.table.spaces.states(), errors))


def _pull(markov: Chain, weights: Vector, gamma: float, next_values: Vector) -> Vector:
    """The derivative of Σ_s weight(s) Σ_a π(a|s) q(s, a) by each output of the softmax's model: weight π (q − v)."""
    q = np.where(markov.table.allowed, backup(markov.table, gamma, next_values), 0)
    return np.asarray(weights[:, None] * markov.policy * (q - (markov.policy * q).sum(1, keepdims=True)))
