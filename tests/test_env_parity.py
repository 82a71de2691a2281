"""The native environments against Gymnasium's own."""

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers import vector as wrappers
from hypothesis import given
from hypothesis import strategies as st

import rlfast as rl
from tests.helpers import CLASSIC, MODES

pytestmark = pytest.mark.simd


def pair(env_id, count, mode="NextStep", **kwargs):
    vector = {"autoreset_mode": AutoresetMode(mode)}
    theirs = gymnasium.make_vec(env_id, count, vectorization_mode="sync", vector_kwargs=vector, **kwargs)
    theirs.action_space.seed(0)
    return rl.make(env_id, count, autoreset_mode=mode, **kwargs), theirs


def assert_close(ours, theirs):
    assert np.asarray(ours).shape == np.asarray(theirs).shape
    np.testing.assert_allclose(ours, theirs, rtol=3e-7, atol=1e-7)


def assert_same_step(ours, theirs):
    assert ours[0].dtype == theirs[0].dtype
    for mine, reference in zip(ours[:4], theirs[:4], strict=True):
        assert_close(mine, reference)
    assert ours[4].keys() == theirs[4].keys()
    if "final_obs" in theirs[4]:
        np.testing.assert_array_equal(ours[4]["_final_obs"], theirs[4]["_final_obs"])
        np.testing.assert_array_equal(ours[4]["_final_info"], theirs[4]["_final_info"])
        for mine, reference in zip(ours[4]["final_obs"], theirs[4]["final_obs"], strict=True):
            assert mine is None if reference is None else np.allclose(mine, reference, rtol=3e-7, atol=1e-7)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("count", "steps"), [(1, 200), (67, 60)])
@pytest.mark.parametrize("env_id", CLASSIC)
def test_follows_gymnasium_seed_for_seed(env_id, count, steps, mode):
    ours, theirs = pair(env_id, count, mode, max_episode_steps=23)
    assert (ours.observation_space, ours.action_space) == (theirs.observation_space, theirs.action_space)
    assert ours.metadata["autoreset_mode"] is AutoresetMode(mode)
    assert_close(ours.reset(seed=7)[0], theirs.reset(seed=7)[0])
    endings = 0
    for _ in range(steps):
        actions = theirs.action_space.sample()
        expected = theirs.step(actions)
        assert_same_step(ours.step(actions), expected)
        ended = expected[2] | expected[3]
        endings += ended.sum()
        if mode == "Disabled" and ended.any():
            assert_close(*(env.reset(options={"reset_mask": ended})[0] for env in (ours, theirs)))
    assert endings >= 2 * count


EXTREMES = {
    "CartPole-v1": ([-2.6, -3, -0.4, -3], [2.6, 3, 0.4, 3]),
    "MountainCar-v0": ([-1.2, -0.07], [0.6, 0.07]),
    "MountainCarContinuous-v0": ([-1.2, -0.07], [0.6, 0.07]),
    "Acrobot-v1": ([-np.pi, -np.pi, -6, -9], [np.pi, np.pi, 6, 9]),
    "Pendulum-v1": ([-40, -8], [40, 8]),
}


@pytest.mark.filterwarnings("ignore:.*not within the observation space")
@pytest.mark.parametrize(
    ("env_id", "kwargs"),
    [
        *((env_id, {}) for env_id in CLASSIC),
        ("CartPole-v1", {"sutton_barto_reward": True}),
        ("MountainCar-v0", {"goal_velocity": 0.03}),
        ("MountainCarContinuous-v0", {"goal_velocity": 0.03}),
        ("Pendulum-v1", {"g": 3.7}),
    ],
)
def test_one_step_from_any_state_agrees_to_1e_12(env_id, kwargs):
    ours, theirs = pair(env_id, 500, **kwargs)
    ours.reset(seed=0), theirs.reset(seed=0)
    low, high = EXTREMES[env_id]
    ours.state = states = np.random.default_rng(0).uniform(low, high, (500, len(low)))
    for env, state in zip(theirs.envs, states, strict=True):
        env.unwrapped.state = state
    actions = theirs.action_space.sample()
    actions = actions * np.float32(1.5) if actions.ndim == 2 else actions  # some beyond the bounds
    result = ours.step(actions)
    assert_same_step(result, theirs.step(actions))
    np.testing.assert_allclose(ours.state, [env.unwrapped.state for env in theirs.envs], rtol=0, atol=1e-12)
    assert result[2].any() == (env_id != "Pendulum-v1")


@given(st.integers(0, 2**200) | st.integers(2**32 - 3, 2**32 + 3) | st.integers(2**64 - 3, 2**64))
def test_any_seed_starts_as_in_gymnasium(seed):
    ours, theirs = pair("CartPole-v1", 4)
    np.testing.assert_array_equal(ours.reset(seed=seed)[0], theirs.reset(seed=seed)[0])


def test_a_list_of_seeds_may_keep_some_streams():
    ours, theirs = pair("CartPole-v1", 3)
    for seed in (5, [9, None, 2], None):
        np.testing.assert_array_equal(ours.reset(seed=seed)[0], theirs.reset(seed=seed)[0])


@pytest.mark.parametrize("env_id", CLASSIC)
def test_reset_options_hold_for_one_reset(env_id):
    options = {"x_init": 0.3, "y_init": 0.1} if env_id == "Pendulum-v1" else {"low": -0.02, "high": 0.01}
    ours, theirs = pair(env_id, 5, max_episode_steps=2)
    assert_close(ours.reset(seed=1, options=options)[0], theirs.reset(seed=1, options=options)[0])
    for _ in range(4):
        actions = theirs.action_space.sample()
        assert_same_step(ours.step(actions), theirs.step(actions))


def test_a_masked_reset_cancels_the_pending_autoreset_and_keeps_the_options():
    ours, theirs = pair("CartPole-v1", 2, max_episode_steps=1)
    results = []
    for env in (ours, theirs):
        env.reset(seed=0)
        env.step(np.array([0, 1]))
        env.reset(options=(options := {"reset_mask": np.array([True, False])}))
        results.append(env.step(np.array([0, 1])))
        assert env is theirs or "reset_mask" in options
    assert_same_step(*results)
    assert results[0][1].tolist() == [1, 0]


@pytest.mark.filterwarnings("ignore:.*(infinity|symmetric)")
@pytest.mark.parametrize("env_id", CLASSIC)
def test_the_registered_environment_passes_check_env_and_follows_gymnasium(env_id):
    ours, theirs = gymnasium.make(f"rlfast/{env_id}"), gymnasium.make(env_id)
    check_env(gymnasium.make(f"rlfast/{env_id}").unwrapped)
    assert ours.spec.max_episode_steps == theirs.spec.max_episode_steps
    theirs.action_space.seed(0)
    for seed in (3, None):
        assert_close(ours.reset(seed=seed)[0], theirs.reset(seed=seed)[0])
        for _ in range(8):
            action = theirs.action_space.sample()
            assert_same_step(ours.step(action), theirs.step(action))


@pytest.mark.parametrize(
    "wrap",
    [
        wrappers.NormalizeObservation,
        wrappers.NormalizeReward,
        wrappers.FlattenObservation,
        wrappers.ClipAction,
        wrappers.DictInfoToList,
        lambda env: wrappers.RescaleAction(env, np.float32(-1), np.float32(1)),
        lambda env: wrappers.RescaleObservation(env, np.float32(0), np.float32(1)),
        lambda env: wrappers.ClipReward(env, -3, 0),
    ],
)
def test_vector_wrappers_give_the_same_results(wrap):
    ours, theirs = map(wrap, pair("Pendulum-v1", 5, max_episode_steps=7))
    np.testing.assert_allclose(ours.reset(seed=0)[0], theirs.reset(seed=0)[0], atol=1e-5)
    for actions in np.random.default_rng(0).uniform(-1, 1, (20, 5, 1)).astype(np.float32):
        for mine, reference in zip(ours.step(actions)[:4], theirs.step(actions)[:4], strict=True):
            np.testing.assert_allclose(mine, reference, atol=1e-5)


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_episode_statistics_agree(mode):
    envs = [wrappers.RecordEpisodeStatistics(env) for env in pair("CartPole-v1", 5, mode)]
    for env in envs:
        env.reset(seed=0)
        for _ in range(50):
            env.step(np.ones(5, int))
    assert list(envs[0].return_queue) == list(envs[1].return_queue) != []
    assert list(envs[0].length_queue) == list(envs[1].length_queue)


@pytest.mark.parametrize("env_id", CLASSIC)
def test_frames_are_gymnasiums(env_id):
    ours, theirs = pair(env_id, 2, render_mode="rgb_array")
    actions = theirs.action_space.sample()
    for env in (ours, theirs):
        env.reset(seed=0)
        env.step(actions)
    np.testing.assert_array_equal(ours.render(), theirs.render())
