"""A DQN loop of your own in PyTorch, on rlfast's environments and prioritised replay."""

import copy

import matplotlib.pyplot as plt
import numpy as np
import torch
from torch import nn

import rlfast as rl

torch.manual_seed(0)
torch.set_num_threads(1)
rng = np.random.default_rng(0)
env = rl.make("CartPole-v1", num_envs=16)
buffer = rl.PrioritizedReplayBuffer(env, 50_000, n_step=3, gamma=0.99, seed=0)
q = nn.Sequential(nn.Linear(4, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 2))
optimizer, target, scores = torch.optim.Adam(q.parameters(), lr=1e-3), copy.deepcopy(q), []

obs, _ = env.reset(seed=0)
for step in range(3000):
    with torch.no_grad():
        greedy = q(torch.from_numpy(obs)).argmax(1).numpy()
    actions = np.where(rng.random(16) < max(0.05, 1 - step / 1000), rng.integers(2, size=16), greedy)
    next_obs, rewards, terminated, truncated, info = env.step(actions)
    buffer.add(obs, actions, rewards, next_obs, terminated, truncated, info)  # it leaves the reset rows out
    obs = next_obs

    batch = buffer.sample(128, beta=0.4)
    with torch.no_grad():
        later = target(torch.from_numpy(batch.next_obs)).amax(1)
    values = q(torch.from_numpy(batch.obs))[range(128), batch.actions]
    errors = torch.from_numpy(batch.rewards) + torch.from_numpy(batch.discounts) * later - values
    optimizer.zero_grad()
    (torch.from_numpy(batch.weights) * errors**2).mean().backward()
    optimizer.step()
    buffer.update_priorities(batch.indices, errors.abs() + 1e-6)

    if step % 50 == 0:
        target.load_state_dict(q.state_dict())
        policy = rl.GreedyPolicy(env, rl.MLP((64, 64), "relu"), q.state_dict())
        scores.append((16 * step, rl.evaluate(env, policy, seed=0).returns.mean()))

plt.plot(*zip(*scores, strict=True))
plt.gca().set(xlabel="Environment steps", ylabel="Return of the greedy policy")
plt.savefig("pytorch_dqn.png")
