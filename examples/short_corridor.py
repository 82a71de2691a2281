"""REINFORCE on the short corridor, where the best policy is a random one (Sutton and Barto, example 13.1)."""

import matplotlib.pyplot as plt
import numpy as np

import rlfast as rl

corridor = rl.problems.short_corridor()
chances = np.linspace(0.05, 0.95, 91)
plt.plot(chances, [rl.exact.objective(corridor, [[1 - p, p]] * 3, gamma=1) for p in chances], "k", label="exact")

start = {"weight": [[0, 2], [0, 0]]}
for weighting, marker in [("discounted", "o"), ("episode_mean", "x")]:
    settings = rl.Reinforce(rl.Raw(), gamma=1, weighting=weighting, baseline=None, learning_rate=rl.Decay(0.03, 0, 2e7))
    policy = rl.Agent(corridor, settings, weights=start, seed=0).train(steps=20_000_000).policy
    p = policy.probabilities(0)[1]
    plt.plot(p, rl.exact.objective(corridor, policy, gamma=1), marker, label=f"{weighting}: p = {p:.3f}")
plt.gca().set(xlabel="Probability of going right", ylabel="Value of the start", ylim=(-40, -10))
plt.legend()
plt.savefig("short_corridor.png")
