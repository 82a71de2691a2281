"""Reinforcement learning with function approximation, at the speed of the hardware."""

from rlfast import exact, plot, problems
from rlfast._files import load
from rlfast._native import build_info, core, cpu
from rlfast.agent import Agent, History
from rlfast.algorithms.actor_critic import PPO, ActorCritic
from rlfast.algorithms.dqn import DQN
from rlfast.algorithms.online import LSTD, TD, ExpectedSarsa, MonteCarlo, QLearning, Sarsa
from rlfast.algorithms.reinforce import Reinforce
from rlfast.envs.compiled import CompiledEnv
from rlfast.envs.make import make
from rlfast.finite.grid import GridWorld
from rlfast.finite.mdp import FiniteMDP
from rlfast.models.features import RBF, FeatureTable, Fourier, Polynomial, Raw, Tabular, Tiles
from rlfast.models.mlp import MLP
from rlfast.policies import GaussianPolicy, GreedyPolicy, SoftmaxPolicy
from rlfast.replay import Batch, PrioritizedReplayBuffer, ReplayBuffer
from rlfast.rollouts import Evaluation, estimate_gradient, evaluate, rollout
from rlfast.schedules import Decay
from rlfast.studies.study import Study
from rlfast.studies.sweep import sweep
from rlfast.transitions import Transitions, advantages, discounted_returns

__version__ = cpu.version
DivergenceError = core.DivergenceError

__all__ = [
    "DQN",
    "LSTD",
    "MLP",
    "PPO",
    "RBF",
    "TD",
    "ActorCritic",
    "Agent",
    "Batch",
    "CompiledEnv",
    "Decay",
    "DivergenceError",
    "Evaluation",
    "ExpectedSarsa",
    "FeatureTable",
    "FiniteMDP",
    "Fourier",
    "GaussianPolicy",
    "GreedyPolicy",
    "GridWorld",
    "History",
    "MonteCarlo",
    "Polynomial",
    "PrioritizedReplayBuffer",
    "QLearning",
    "Raw",
    "Reinforce",
    "ReplayBuffer",
    "Sarsa",
    "SoftmaxPolicy",
    "Study",
    "Tabular",
    "Tiles",
    "Transitions",
    "advantages",
    "build_info",
    "discounted_returns",
    "estimate_gradient",
    "evaluate",
    "exact",
    "load",
    "make",
    "plot",
    "problems",
    "rollout",
    "sweep",
]
