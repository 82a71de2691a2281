"""Value iteration."""

import numpy as np


def value_iteration(transitions, rewards, gamma, tolerance):
    """`transitions` is `[S * A, S]`, with rows that sum to 1. A reward of -∞ bars an action. Returns q."""
    values = np.zeros(len(rewards))
    while True:
        q = rewards + gamma * (transitions @ values).reshape(rewards.shape)
        change, values = q.max(1) - values, q.max(1)
        low, high = gamma / (1 - gamma) * np.array([change.min(), change.max()])  # bounds on the error
        if high - low <= tolerance:
            return q + (low + high) / 2
