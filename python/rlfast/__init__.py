"""Reinforcement learning with function approximation, at the speed of the hardware."""

from rlfast import plot
from rlfast._files import load
from rlfast._native import build_info, core, cpu
from rlfast.agent import Agent, History
from rlfast.algorithms.reinforce import Reinforce
from rlfast.envs import make
from rlfast.models import MLP, Raw
from rlfast.policies import GreedyPolicy, SoftmaxPolicy
from rlfast.rollouts import Evaluation, estimate_gradient, evaluate, rollout
from rlfast.schedules import Decay
from rlfast.transitions import Transitions, advantages, discounted_returns

__version__ = cpu.version
DivergenceError = core.DivergenceError

__all__ = [
    "MLP",
    "Agent",
    "Decay",
    "DivergenceError",
    "Evaluation",
    "GreedyPolicy",
    "History",
    "Raw",
    "Reinforce",
    "SoftmaxPolicy",
    "Transitions",
    "advantages",
    "build_info",
    "discounted_returns",
    "estimate_gradient",
    "evaluate",
    "load",
    "make",
    "plot",
    "rollout",
]
