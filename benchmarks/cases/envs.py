import random

import gymnasium

import rlfast as rl
from benchmarks.baselines.rollouts import play
from benchmarks.workloads import stepping


def step(env_id, count):
    env = rl.make(env_id, count)
    env.reset(seed=0)
    return stepping(env.step, env.single_action_space, count)


def rollout(env_id, count, steps):
    env = rl.make(env_id, count)
    return lambda: rl.rollout(env, steps_per_env=steps).rewards.size


def python_rollout(env_id):
    env = gymnasium.make(env_id, disable_env_checker=True)
    uniform = [1 / env.action_space.n] * env.action_space.n
    return lambda: len(play(env, lambda obs: uniform, random.random).rewards)
