"""CartPole and MountainCar as a user would write them for `CompiledEnv`."""

import math

import gymnasium
from gymnasium.spaces import Discrete

import rlfast as rl


def _reset_pole(state, params, rng):
    for k in range(4):
        state[k] = rng.uniform(-0.05, 0.05)


def _step_pole(state, action, params, rng):
    position, speed, angle, spin = state[0], state[1], state[2], state[3]
    sin, cos = math.sin(angle), math.cos(angle)
    push = (20.0 * action - 10 + 0.05 * spin * spin * sin) / 1.1
    angular = (9.8 * sin - cos * push) / (0.5 * (4 / 3 - 0.1 * cos * cos / 1.1))
    state[0], state[1] = position + 0.02 * speed, speed + 0.02 * (push - 0.05 * angular * cos / 1.1)
    state[2], state[3] = angle + 0.02 * spin, spin + 0.02 * angular
    return 1.0, abs(state[0]) > 2.4 or abs(state[2]) > math.pi / 15


def _reset_car(state, params, rng):
    state[0] = rng.uniform(-0.6, -0.4)


def _step_car(state, action, params, rng):
    speed = min(0.07, max(-0.07, state[1] + (action - 1) * 0.001 - 0.0025 * math.cos(3 * state[0])))
    state[0] = min(0.6, max(-1.2, state[0] + speed))
    state[1] = 0.0 if state[0] == -1.2 and speed < 0 else speed
    return -1.0, state[0] >= 0.5 and state[1] >= 0


def _like(env_id, reset, step, actions, limit):
    space = gymnasium.make(env_id).observation_space
    return rl.CompiledEnv(
        reset,
        step,
        state_size=space.shape[0],
        observation_space=space,
        action_space=Discrete(actions),
        max_episode_steps=limit,
    )


def cartpole():
    return _like("CartPole-v1", _reset_pole, _step_pole, 2, 500)


def mountain_car():
    return _like("MountainCar-v0", _reset_car, _step_car, 3, 200)
