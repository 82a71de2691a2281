import random

import gymnasium
import numpy as np

import rlfast as rl
from benchmarks.baselines import models
from benchmarks.baselines.reinforce import Reinforce, play_side_by_side
from benchmarks.baselines.rollouts import play
from benchmarks.workloads import EPISODES, GAMMA, HIDDEN, RATE, balancing_weights


def _agent(kind):
    model = rl.Raw() if kind == "linear" else rl.MLP((HIDDEN,), "tanh")
    settings = rl.Reinforce(model, gamma=GAMMA, learning_rate=RATE, batch_episodes=EPISODES)
    return rl.Agent("CartPole-v1", settings, weights=balancing_weights(kind), seed=0)


def native(kind):
    agent = _agent(kind)

    def work():
        before = agent.steps
        return agent.train(episodes=4 * EPISODES).steps - before

    return work


def _baseline(kind, collect):
    weights = balancing_weights(kind)
    model = models.Linear(weights) if kind == "linear" else models.MLP(weights, "tanh")
    learner = Reinforce(model, _agent(kind).algorithm, "mean")

    def work():
        episodes = collect(learner.probabilities)
        learner.update(episodes)
        return sum(len(episode.rewards) for episode in episodes)

    return work


def python(kind):
    """Its cost is per step, so a batch of 8 episodes shows it."""
    env = gymnasium.make("CartPole-v1", disable_env_checker=True)
    return _baseline(kind, lambda policy: [play(env, policy, random.random) for _ in range(8)])


def vectorised(kind):
    envs, rng = gymnasium.make_vec("CartPole-v1", EPISODES), np.random.default_rng(0)
    return _baseline(kind, lambda policy: play_side_by_side(envs, policy, rng))
