import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from stable_baselines3.common import env_util

import rlfast as rl
from rlfast.sb3 import make_vec_env


@pytest.mark.parametrize("env_id", ["CartPole-v1", "Pendulum-v1", "FrozenLake-v1"])
def test_it_follows_sb3s_own_vec_env(env_id):
    ours = make_vec_env(env_id, 3, seed=5, max_episode_steps=12)
    theirs, rng = env_util.make_vec_env(env_id, 3, seed=5, env_kwargs={"max_episode_steps": 12}), ours.action_space
    np.testing.assert_allclose(ours.reset(), theirs.reset(), atol=1e-6)
    rng.seed(0)
    episodes = 0
    for _ in range(50):
        actions = np.array([rng.sample() for _ in range(3)])
        mine, reference = ours.step(actions), theirs.step(actions)
        np.testing.assert_allclose(np.c_[mine[:3]], np.c_[reference[:3]], atol=1e-5)
        for info, expected in zip(mine[3], reference[3], strict=True):
            assert (info.keys(), info["TimeLimit.truncated"]) == (
                expected.keys() - {"prob"},
                expected["TimeLimit.truncated"],
            )
            if "episode" in info:
                episodes += 1
                np.testing.assert_allclose(info["terminal_observation"], expected["terminal_observation"], atol=1e-6)
                assert [info["episode"][k] for k in "rl"] == pytest.approx(
                    [expected["episode"][k] for k in "rl"], rel=1e-5
                )
    assert episodes >= 12


def test_sb3s_ppo_learns_and_its_weights_carry_over():
    torch.set_num_threads(1)
    model = sb3.PPO(
        "MlpPolicy", make_vec_env("CartPole-v1", 16), n_steps=64, batch_size=256, learning_rate=1e-3, seed=0
    ).learn(20_000)
    assert np.mean([episode["r"] for episode in model.ep_info_buffer]) > 80  # random actions earn 22
    net = torch.nn.Sequential(*model.policy.mlp_extractor.policy_net, model.policy.action_net)
    policy, obs = (
        rl.SoftmaxPolicy("CartPole-v1", rl.MLP((64, 64), "tanh"), net.state_dict()),
        np.random.default_rng(0).normal(size=(99, 4)),
    )
    np.testing.assert_array_equal(policy(obs, deterministic=True), model.predict(obs, deterministic=True)[0])


def test_sb3s_dqn_learns():
    torch.set_num_threads(1)
    world = rl.GridWorld(["S..", ".#.", "..T"], episodic=True, max_episode_steps=20)
    model = sb3.DQN(
        "MlpPolicy",
        make_vec_env(world, 4),
        gamma=0.8,
        learning_rate=3e-3,
        target_update_interval=200,
        train_freq=1,
        seed=0,
    ).learn(4000)
    assert rl.evaluate(world, lambda obs: model.predict(obs, deterministic=True)[0], episodes=1).lengths == [4]
