import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

import rlfast as rl
from benchmarks.baselines import models
from benchmarks.baselines.replay import DQN, ListBuffer
from benchmarks.workloads import CAPACITY, PRIORITIES, calls, replay_rows


def native(operation, count, size):
    kind = rl.PrioritizedReplayBuffer if operation == "prioritised" else rl.ReplayBuffer
    buffer = kind.from_spaces(Box(0, 1, (size,)), Discrete(2), CAPACITY, num_envs=count if count > 1 else None)
    block = rl.Transitions(*replay_rows(10_000, size))
    while len(buffer) < CAPACITY:
        buffer.extend(block)
    if operation == "add":
        step = replay_rows(count, size)
        return calls(lambda: buffer.add(*step))
    if operation == "sample":
        return calls(lambda: buffer.sample(count))
    return calls(lambda: buffer.update_priorities(buffer.sample(count, beta=0.4).indices, PRIORITIES))


def lists(operation, count, size):
    buffer, rows = ListBuffer(CAPACITY), list(zip(*replay_rows(10_000, size), strict=True))

    def add(count):
        for instance, row in enumerate(rows[:count]):
            buffer.add(instance, *row)

    add(10_000)
    return calls(lambda: add(count) if operation == "add" else buffer.sample(count), 1)


def dqn_settings(width):
    return rl.DQN(
        rl.MLP((width, width), "relu"),
        learning_rate=5e-4,
        epsilon=0.1,
        buffer_size=50_000,
        learning_starts=64,
        target_every=500,
        double=False,
        n_step=1,
    )


def dqn(width, python_env=False):
    env = gymnasium.make("CartPole-v1", disable_env_checker=True) if python_env else "CartPole-v1"
    agent = rl.Agent(env, dqn_settings(width), seed=0)
    return lambda: agent.train(steps=250) and 250


def python_dqn(width):
    weights = {name: np.array(w) for name, w in rl.Agent("CartPole-v1", dqn_settings(width)).weights.items()}
    learner, env = DQN(models.MLP(weights, "relu"), dqn_settings(width)), gymnasium.make("CartPole-v1")
    return lambda: learner.train_episode(env)
