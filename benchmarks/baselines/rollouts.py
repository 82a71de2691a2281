"""Episodes, returns and advantages, one step at a time."""

from typing import NamedTuple

import numpy as np


class Episode(NamedTuple):
    obs: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray


def draw(probabilities, uniform):
    """The first action whose running probability exceeds a draw from [0, 1)."""
    for action, p in enumerate(probabilities[:-1]):
        uniform -= p
        if uniform < 0:
            return action
    return len(probabilities) - 1


def play(env, probabilities, uniform):
    """One episode of a Gymnasium environment. `probabilities(obs)` is the policy, and `uniform()` its chance."""
    obs, _ = env.reset()
    rows, ended = [], False
    while not ended:
        action = draw(probabilities(obs), uniform())
        next_obs, reward, terminated, truncated, _ = env.step(action)
        rows.append((obs, action, reward))
        obs, ended = next_obs, terminated or truncated
    return Episode(*map(np.array, zip(*rows, strict=True)))


def returns_to_go(rewards, gamma):
    returns = np.array(rewards, float)
    for t in reversed(range(len(returns) - 1)):
        returns[t] += gamma * returns[t + 1]
    return returns


def advantages(rewards, terminated, truncated, values, next_values, gamma, lam):
    """Of one instance, by the definition: a discounted sum of TD errors up to the episode's or the record's end."""
    errors = rewards + gamma * next_values * ~terminated - values
    result = np.zeros(len(errors))
    for t in range(len(errors)):
        for k in range(t, len(errors)):
            result[t] += (gamma * lam) ** (k - t) * errors[k]
            if terminated[k] or truncated[k]:
                break
    return result
