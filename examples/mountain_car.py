"""Sarsa with tiles drives the mountain car (Sutton and Barto, figures 10.1 and 10.2)."""

import matplotlib.pyplot as plt
import numpy as np

import rlfast as rl

car = rl.make("MountainCar-v0", max_episode_steps=-1)
figure = plt.figure(figsize=(11, 4.5), layout="constrained")

ax = figure.add_subplot(1, 2, 1)
for alpha in (0.1, 0.2, 0.5):
    settings = rl.Sarsa(rl.Tiles(), gamma=1, epsilon=0, learning_rate=alpha / 8)
    agents = [rl.Agent(car, settings, seed=seed).train(episodes=500) for seed in range(100)]
    ax.semilogy(np.mean([agent.history.lengths for agent in agents], axis=0), label=f"α = {alpha} / 8")
ax.set(xlabel="Episode", ylabel="Steps, mean of 100 runs")
ax.legend()

trained = agents[0].train(episodes=8500)
rl.plot.surface(car, trained, ax=figure.add_subplot(1, 2, 2, projection="3d")).set(xlabel="Position", ylabel="Speed")
plt.savefig("mountain_car.png")
