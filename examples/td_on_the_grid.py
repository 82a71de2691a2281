"""TD(0) with polynomial and Fourier features, against the exact values (Zhao, figures 8.6 to 8.8)."""

import matplotlib.pyplot as plt
import numpy as np

import rlfast as rl

world = rl.GridWorld(max_episode_steps=500)
truth = rl.exact.state_values(world, None, gamma=0.9)
states = np.arange(world.num_states)


def errors_by_episode(features):
    """The root mean squared error after each of 500 episodes."""
    settings = rl.TD(features, gamma=0.9, learning_rate=0.005 if features == rl.Tabular() else 0.0005)
    agent, errors = rl.Agent(world, settings, seed=0), []
    agent.weights = {"weight": np.random.default_rng(0).normal(size=agent.weights["weight"].shape)}
    agent.train(episodes=500, callback=lambda a: errors.append(np.sqrt(np.mean((a.values(states) - truth) ** 2))))
    return errors


figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4.5), layout="constrained")
rl.plot.grid(world, truth, ax=left).set_title("Exact values of the random policy")
for features in [rl.Tabular(), *map(rl.Polynomial, (1, 2, 3)), *map(rl.Fourier, (1, 2, 3))]:
    (line,) = right.semilogy(errors_by_episode(features), label=repr(features))
    if features != rl.Tabular():
        floor = rl.exact.td_fixed_point(world, None, features, gamma=0.9).value_error
        right.axhline(floor, color=line.get_color(), linestyle=":", linewidth=1)
right.set(xlabel="Episodes", ylabel="Value error", title="TD(0), and its fixed points (dotted)")
right.legend()
plt.savefig("td_on_the_grid.png")
