"""Stable-Baselines3's DQN on CartPole, with fused Adam and no logging."""

import gymnasium
import torch
from stable_baselines3 import DQN
from stable_baselines3.common.logger import Logger


def dqn(width):
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    model = DQN(
        "MlpPolicy",
        gymnasium.make("CartPole-v1", disable_env_checker=True),
        learning_rate=5e-4,
        buffer_size=50_000,
        learning_starts=64,
        batch_size=64,
        train_freq=1,
        target_update_interval=500,
        exploration_initial_eps=0.1,
        exploration_final_eps=0.1,
        policy_kwargs={"net_arch": [width, width], "optimizer_kwargs": {"fused": True}},
    )
    model.set_logger(Logger(None, []))
    return lambda: model.learn(128, reset_num_timesteps=False, log_interval=None) and 128
