"""State aggregation on the 1000-state random walk (Sutton and Barto, figures 9.1 and 9.2)."""

import matplotlib.pyplot as plt
import numpy as np

import rlfast as rl

walk, groups, states = rl.problems.random_walk(), rl.Tiles(tilings=1, tiles=10), np.arange(1000)
rate = rl.Decay(1e-3, 1e-5, 20_000_000, shape="exponential")

figure, axes = plt.subplots(1, 2, figsize=(10, 4), sharey=True, layout="constrained")
limits = {rl.MonteCarlo: rl.exact.best_fit, rl.TD: rl.exact.td_fixed_point}
for (algorithm, limit), ax in zip(limits.items(), axes, strict=True):
    agent = rl.Agent(walk, algorithm(groups, gamma=1, learning_rate=rate), seed=0).train(steps=20_000_000)
    ax.plot(rl.exact.state_values(walk, None, gamma=1), label="true values")
    ax.plot(agent.values(states), label="learned")
    ax.plot(limit(walk, None, groups, gamma=1).values, "k:", label=limit.__name__)
    ax.set(xlabel="State", ylabel="Value", title=algorithm.__name__)
    ax.legend()
plt.savefig("random_walk.png")
