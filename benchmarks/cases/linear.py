import random

import gymnasium

import rlfast as rl
from benchmarks.baselines import features, models, online
from rlfast.envs.single import Env

CAR, BOUNDS = "MountainCar-v0", ([-1.2, -0.07], [0.6, 0.07])
GRID = rl.GridWorld(["S....", *["....."] * 3, "....T"], r_boundary=-1, r_target=-1, r_other=-1, episodic=True)
SARSA = {"gamma": 1, "epsilon": 0.1}
CASES = {
    "sarsa_tiles": (CAR, rl.Sarsa(rl.Tiles(), learning_rate=0.025, **SARSA), features.tiles(8, 8, *BOUNDS)),
    "sarsa_lambda": (
        CAR,
        rl.Sarsa(rl.Tiles(), learning_rate=0.025, lam=0.9, trace="replacing", **SARSA),
        features.tiles(8, 8, *BOUNDS),
    ),
    "sarsa_fourier": (CAR, rl.Sarsa(rl.Fourier(3), learning_rate=0.002, **SARSA), features.fourier(3, *BOUNDS)),
    "q_taxi": ("Taxi-v4", rl.QLearning(learning_rate=0.1, epsilon=0.1), features.one_hot(500)),
    "td_polynomial": (
        GRID,
        rl.TD(rl.Polynomial(3), learning_rate=0.01),
        rl.Polynomial(3).transform(GRID, range(25)).__getitem__,
    ),
}


def native(case):
    agent = rl.Agent(*CASES[case][:2], seed=0)
    return lambda: agent.train(steps=200_000) and 200_000


def python(case):
    env, settings, phi = CASES[case]
    model = models.Linear(rl.Agent(env, settings).weights, phi)
    uniform = (lambda obs: [0.2] * 5) if env is GRID else None
    learner = getattr(online, type(settings).__name__)(model, settings, uniform)
    env = gymnasium.make(env, disable_env_checker=True) if isinstance(env, str) else Env(env)
    return lambda: len(learner.train(env, 2000, random.random))
