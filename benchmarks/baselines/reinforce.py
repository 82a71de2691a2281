"""REINFORCE, with the settings of `rlfast.Reinforce`."""

import numpy as np

from benchmarks.baselines.models import Model, Optimizer, softmax
from benchmarks.baselines.rollouts import Episode, returns_to_go


class Reinforce:
    def __init__(self, model, settings, baseline=None):
        """`baseline` is None, "mean" or a model."""
        self.model, self.settings, self.baseline = model, settings, baseline
        self.optimizer = Optimizer(model, settings.optimizer, settings.max_grad_norm)
        if isinstance(baseline, Model):
            self.baseline_optimizer = Optimizer(baseline, settings.optimizer, settings.max_grad_norm)

    def probabilities(self, obs):
        return softmax(self.model(obs))

    def _columns(self, episodes):
        """The observation, action, return and weight c_t of every step."""
        gamma, longest = self.settings.gamma, max(len(episode.rewards) for episode in episodes)
        returns = [returns_to_go(episode.rewards, gamma) for episode in episodes]
        if self.baseline == "mean":
            sums = sum(np.pad(g, (0, longest - len(g))) for g in returns)
            returns = [g - (sums[: len(g)] - g) / (len(episodes) - 1) for g in returns]
        weights = [
            {"uniform": np.ones(n), "discounted": gamma ** np.arange(n), "episode_mean": np.full(n, 1 / n)}[
                self.settings.weighting
            ]
            for n in map(len, returns)
        ]
        obs, actions, _ = zip(*episodes, strict=True)
        return [np.concatenate(column) for column in (obs, actions, returns, weights)]

    def _gradient(self, obs, actions, advantages, weights):
        p = self.probabilities(obs)
        d = advantages[:, None] * (np.eye(p.shape[1])[actions] - p)
        if self.settings.entropy:
            surprise = -p * np.log(np.maximum(p, 1e-300))
            d += self.settings.entropy * (surprise - p * surprise.sum(1, keepdims=True))
        return self.model.gradient(obs, weights[:, None] * d)

    def estimate(self, episodes):
        obs, actions, returns, weights = self._columns(episodes)
        return self._gradient(obs, actions, returns, weights / len(episodes))

    def update(self, episodes):
        columns = self._columns(episodes)
        parts = [slice(t, t + 1) for t in range(len(columns[0]))] if self.settings.stepwise else [slice(None)]
        for part in parts:
            obs, actions, advantages, weights = (column[part] for column in columns)
            if isinstance(self.baseline, Model):
                advantages = advantages - self.baseline(obs)[:, 0]
                gradient = self.baseline.gradient(obs, advantages[:, None] / len(obs))
                self.baseline_optimizer.ascend(gradient, self.settings.baseline_learning_rate)
            gradient = self._gradient(obs, actions, advantages, weights / len(episodes))
            self.optimizer.ascend(gradient, self.settings.learning_rate)


def play_side_by_side(envs, probabilities, rng):
    """The first episode of each instance of a Gymnasium vector environment."""
    obs, _ = envs.reset()
    rows, running, lengths = [], np.ones(envs.num_envs, bool), np.zeros(envs.num_envs, int)
    while running.any():
        actions = (probabilities(obs).cumsum(1)[:, :-1] <= rng.random((envs.num_envs, 1))).sum(1)
        next_obs, rewards, terminated, truncated, _ = envs.step(actions)
        rows.append((obs, actions, rewards))
        lengths += running
        obs, running = next_obs, running & ~(terminated | truncated)
    columns = [np.array(column) for column in zip(*rows, strict=True)]
    return [Episode(*(column[:length, i] for column in columns)) for i, length in enumerate(lengths)]
