"""REINFORCE's weightings and baselines on the short corridor, against the exact optimum."""

import matplotlib.pyplot as plt

import rlfast as rl

corridor = rl.problems.short_corridor()
best = 2 - 2**0.5  # the probability of going right
optimum = rl.exact.objective(corridor, [[1 - best, best]] * 3, gamma=1)

study = rl.sweep(
    corridor,
    rl.Reinforce(
        rl.Raw(), gamma=1, batch_episodes=8, learning_rate=rl.Decay(0.02, 0.0005, 100_000, shape="exponential")
    ),
    {"weighting": ["discounted", "episode_mean"], "baseline": [None, "mean", rl.Raw()]},
    seeds=100,
    steps=100_000,
    points=10,
    measure=lambda agent: rl.exact.objective(corridor, agent.policy, gamma=1),
)
ax = rl.plot.learning_curves(study, of="measured")
ax.axhline(optimum, color="black", linewidth=0.8)
ax.set(ylabel="Exact value of the start", title="The short corridor, and its optimum (black)")
plt.savefig("short_corridor_study.png")
