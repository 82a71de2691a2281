"""A replay buffer made of plain lists, and DQN on it."""

import copy
import random
from typing import NamedTuple

import numpy as np

from benchmarks.baselines.models import Optimizer


class Row(NamedTuple):
    instance: int
    obs: object
    action: object
    reward: float
    next_obs: object
    terminated: bool
    truncated: bool


class ListBuffer:
    """A row's id is its place in `rows`, which keeps them all; only the latest `capacity` can be drawn."""

    def __init__(self, capacity, n_step=1, gamma=1):
        self.capacity, self.n_step, self.gamma = capacity, n_step, gamma
        self.rows, self.following, self.latest = [], {}, {}

    def add(self, *fields):
        row, before = Row(*fields), self.latest.get(fields[0])
        if before is not None and np.array_equal(self.rows[before].next_obs, row.obs):
            self.following[before] = len(self.rows)
        self.latest[row.instance] = None if row.terminated or row.truncated else len(self.rows)
        self.rows.append(row)

    def ids(self):
        return range(max(0, len(self.rows) - self.capacity), len(self.rows))

    def window(self, index):
        """(obs, action, reward, next_obs, terminated, discount)"""
        ids = [index]
        while len(ids) < self.n_step and ids[-1] in self.following:
            ids.append(self.following[ids[-1]])
        first, last = self.rows[index], self.rows[ids[-1]]
        reward = sum(self.gamma**k * self.rows[i].reward for k, i in enumerate(ids))
        return (
            first.obs,
            first.action,
            reward,
            last.next_obs,
            last.terminated,
            (not last.terminated) * self.gamma ** len(ids),
        )

    def sample(self, size):
        return [np.array(column) for column in zip(*map(self.window, random.choices(self.ids(), k=size)), strict=True)]


class DQN:
    def __init__(self, model, settings):
        self.model, self.target, self.settings = model, copy.deepcopy(model), settings
        self.optimizer = Optimizer(model, settings.optimizer, settings.max_grad_norm)
        self.buffer = ListBuffer(settings.buffer_size, settings.n_step, settings.gamma)

    def descend(self, obs, actions, rewards, next_obs, terminated, discounts):
        rows, later = np.arange(len(actions)), self.target(next_obs)
        best = (self.model(next_obs) if self.settings.double else later).argmax(1)
        errors = rewards + discounts * later[rows, best] - self.model(obs)[rows, actions]
        slopes = np.zeros_like(later)
        slopes[rows, actions] = errors.clip(-1, 1) if self.settings.loss == "huber" else 2 * errors
        self.optimizer.ascend(self.model.gradient(obs, slopes / len(rows)), self.settings.learning_rate)
        if self.optimizer.updates % self.settings.target_every == 0:
            self.target = copy.deepcopy(self.model)

    def train_episode(self, env):
        """With a gradient step for each step. Returns the episode's length."""
        obs, ended, length = env.reset()[0], False, 0
        while not ended:
            explore = random.random() < self.settings.epsilon
            action = random.randrange(env.action_space.n) if explore else int(self.model(obs).argmax())
            next_obs, reward, terminated, truncated, _ = env.step(action)
            self.buffer.add(0, obs, action, reward, next_obs, terminated, truncated)
            self.descend(*self.buffer.sample(self.settings.batch_size))
            obs, ended, length = next_obs, terminated or truncated, length + 1
        return length
