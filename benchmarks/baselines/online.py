"""The learners that take one step at a time, with the settings of their namesakes in rlfast.

A `transition` is (obs, action, reward, next_obs, terminated, truncated). Policies are functions from an observation to
probabilities, and `allowed` from an observation to a mask.
"""

import numpy as np

from benchmarks.baselines.rollouts import draw, returns_to_go


class Learner:
    def __init__(self, model, settings, policy=None, behavior=None, allowed=None):
        self.model, self.settings, self.policy, self.behavior, self.allowed = model, settings, policy, behavior, allowed
        self.begin()

    def begin(self):
        self.trace = {name: np.zeros_like(weights) for name, weights in self.model.weights.items()}
        self.episode, self.next_action, self.old_value = [], None, 0

    def act(self, obs, uniform):
        return draw((self.behavior or self.policy)(obs), uniform())

    def move(self, direction, step):
        for name, weights in self.model.weights.items():
            weights += step * direction[name]

    def train(self, env, steps, uniform):
        """Returns the transitions."""
        transitions, obs = [], None
        for _ in range(steps):
            if obs is None:
                obs = env.reset()[0]
                self.begin()
            action = self.act(obs, uniform)
            next_obs, reward, terminated, truncated, _ = env.step(action)
            transitions.append((obs, action, reward, next_obs, terminated, truncated))
            self.learn(*transitions[-1], uniform)
            obs = None if terminated or truncated else next_obs
        return transitions


class MonteCarlo(Learner):
    def learn(self, obs, action, reward, next_obs, terminated, truncated, uniform):
        self.episode.append((obs, reward))
        if terminated or truncated:
            seen, rewards = zip(*self.episode, strict=True)
            returns = returns_to_go([*rewards, 0 if terminated else self.model(next_obs)[0]], self.settings.gamma)
            for s, g in zip(seen, returns[:-1], strict=True):
                self.move(self.model.gradient(s, [1]), self.settings.learning_rate * (g - self.model(s)[0]))


class LSTD(Learner):
    a = b = 0

    def learn(self, obs, action, reward, next_obs, terminated, truncated, uniform):
        gamma, now, later = self.settings.gamma, self.model.features(obs), self.model.features(next_obs)
        z = self.trace["weight"][0] = gamma * self.settings.lam * self.trace["weight"][0] + now
        self.a, self.b = self.a + np.outer(z, now - (not terminated) * gamma * later), self.b + z * reward

    def solve(self):
        self.model.weights["weight"][0] = np.linalg.solve(self.a + self.settings.ridge * np.eye(len(self.b)), self.b)


class TD(Learner):
    def output(self, action):
        return 0

    def next_value(self, obs, uniform):
        return self.model(obs)[0]

    def ratio(self, obs, action):
        return self.policy(obs)[action] / self.behavior(obs)[action] if self.behavior and self.policy else 1

    def learn(self, obs, action, reward, next_obs, terminated, truncated, uniform):
        alpha, gamma, kind = self.settings.learning_rate, self.settings.gamma, self.settings.trace
        later = 0 if terminated else self.next_value(next_obs, uniform)
        outputs = self.model(obs)
        value = outputs[self.output(action)]
        gradient = self.model.gradient(obs, np.arange(len(outputs)) == self.output(action))
        for name, x in gradient.items():
            z = gamma * self.settings.lam * self.trace[name]
            if kind == "true_online":
                z += (1 - alpha * (z * x).sum()) * x
            else:
                z = np.where(x == 1, 1, z) if kind == "replacing" else z + x
            self.trace[name] = self.ratio(obs, action) * z
        self.move(self.trace, alpha * (reward + gamma * later - value))
        if kind == "true_online":
            self.move(self.trace, alpha * (value - self.old_value))
            self.move(gradient, -alpha * (value - self.old_value))
            self.old_value = later


class Control(TD):
    def output(self, action):
        return action

    def values(self, obs):
        return np.where(self.allowed(obs), self.model(obs), -np.inf) if self.allowed else self.model(obs)

    def act(self, obs, uniform):
        q, epsilon, u = self.values(obs), self.settings.epsilon, uniform()
        options = np.flatnonzero(q > -np.inf if u < epsilon else q == q.max())
        return int(options[int(len(options) * (u / epsilon if u < epsilon else (u - epsilon) / (1 - epsilon)))])


class Sarsa(Control):
    def act(self, obs, uniform):
        return super().act(obs, uniform) if self.next_action is None else self.next_action

    def next_value(self, obs, uniform):
        self.next_action = super().act(obs, uniform)
        return self.values(obs)[self.next_action]


class ExpectedSarsa(Control):
    def next_value(self, obs, uniform):
        q = self.values(obs)
        return (1 - self.settings.epsilon) * q.max() + self.settings.epsilon * q[q > -np.inf].mean()


class QLearning(Control):
    def act(self, obs, uniform):
        action = (Learner if self.behavior else Control).act(self, obs, uniform)
        if self.settings.lam and (q := self.values(obs))[action] < q.max():
            self.begin()
        return action

    def next_value(self, obs, uniform):
        return self.values(obs).max()
