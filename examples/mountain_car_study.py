"""Sarsa(λ) with replacing traces on the mountain car, over α and λ at 100 seeds (Sutton and Barto, example 12.1)."""

import matplotlib.pyplot as plt
import numpy as np

import rlfast as rl

car = rl.make("MountainCar-v0", max_episode_steps=5000)
sarsa = rl.Sarsa(rl.Tiles(), gamma=1, epsilon=0, trace="replacing")
grid = {"lam": [0, 0.68, 0.84, 0.92, 0.96, 0.98], "learning_rate": np.linspace(0.2, 1.6, 8) / 8}
study = rl.sweep(car, sarsa, grid, seeds=100, episodes=50)
print(study.best("lengths", minimize=True))

rl.plot.sensitivity(study, "learning_rate", of="lengths").set(
    ylim=(150, 400), ylabel="Steps per episode, first 50 episodes"
)
plt.savefig("mountain_car_study.png")
