"""DQN learns an optimal policy from one random episode of 1,000 steps, and not from 100 (Zhao, figures 8.11, 8.12)."""

import matplotlib.pyplot as plt
import numpy as np

import rlfast as rl

world = rl.GridWorld(r_boundary=-10, r_forbidden=-10)
optimal = rl.exact.solve(world, gamma=0.9).optimal_actions
rate = rl.Decay(0.02, 0, 2500, delay=2500)
settings = rl.DQN(rl.MLP((100,), "tanh"), gamma=0.9, learning_rate=rate, batch_size=100, target_every=25, loss="mse")

figure, axes = plt.subplots(1, 3, figsize=(13, 4.2), layout="constrained")
for steps, ax in zip((1000, 100), axes[:2], strict=True):
    data = rl.rollout(world, steps_per_env=steps, seed=0)
    agent = rl.Agent(world, settings, seed=0).update(data, gradient_steps=5000)
    seen, right = len(np.unique(5 * data.obs + data.actions)), optimal[range(25), agent.policy(range(25))].sum()
    rl.plot.grid(world, agent, agent.policy, ax=ax).set_title(f"{seen} of 125 pairs seen; {right} of 25 states right")
    axes[2].semilogy(agent.history.losses, label=f"{steps:,} steps", linewidth=0.5)
axes[2].set(xlabel="Gradient steps", ylabel="Loss")
axes[2].legend()
plt.savefig("dqn_on_the_grid.png")
