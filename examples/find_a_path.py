"""Linear Sarsa and Q-learning find the 11-move path to the target (Zhao, figures 8.9 and 8.10)."""

import matplotlib.pyplot as plt

import rlfast as rl

layout = """
    S . . . .
    . # # . .
    . . # . .
    . # T # .
    . # . . .
"""
world = rl.GridWorld(layout, r_boundary=-10, r_forbidden=-10, r_other=-1, episodic=True, max_episode_steps=1000)

figure, axes = plt.subplots(1, 3, figsize=(13, 4.2), layout="constrained")
for algorithm, ax in zip((rl.Sarsa, rl.QLearning), axes[:2], strict=True):
    agent = rl.Agent(world, algorithm(rl.Fourier(5), gamma=0.9, epsilon=0.1, learning_rate=0.005), seed=0)
    agent.train(episodes=5000)
    moves = rl.evaluate(world, agent.policy, episodes=1).lengths[0]
    rl.plot.grid(world, agent, agent.policy, ax=ax).set_title(f"{algorithm.__name__}: {moves} moves")
    rl.plot.learning_curves(agent, ax=axes[2]).set_ylim(-100, 0)
axes[2].legend()
plt.savefig("find_a_path.png")
