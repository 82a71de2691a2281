import gymnasium
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rlfast as rl
from benchmarks.baselines import rollouts as baseline
from tests.helpers import MODES, random_weights
from tests.streams import same_episodes, streams
from tests.test_policies import assert_drawn_with

pytestmark = pytest.mark.simd

FIELDS = ["obs", "actions", "rewards", "next_obs", "terminated", "truncated", "log_probs"]


@pytest.fixture
def policy():
    policy = rl.SoftmaxPolicy("CartPole-v1", rl.Raw())
    policy.weights = random_weights(policy.weights)
    return policy


@pytest.mark.parametrize("mode", MODES)
def test_every_row_is_a_transition_of_gymnasiums_environment(policy, mode):
    env = rl.make("CartPole-v1", 67, max_episode_steps=15, autoreset_mode=mode)
    data = rl.rollout(env, policy, steps_per_env=40, seed=3)
    endings = []
    for i in range(67):
        theirs = gymnasium.make("CartPole-v1", max_episode_steps=15)
        theirs.unwrapped.np_random, uniform = streams(3, "rollout", i)
        obs, total = theirs.reset()[0], 0
        for t in range(40):
            p = policy.probabilities(obs)
            action = baseline.draw(p, uniform())
            next_obs, reward, terminated, truncated, _ = theirs.step(action)
            row = obs, action, reward, next_obs, terminated, truncated, np.log(p[action])
            np.testing.assert_allclose(np.hstack([getattr(data, f)[t, i] for f in FIELDS]), np.hstack(row), atol=1e-6)
            obs, total = next_obs, total + reward
            if terminated or truncated:
                endings.append((t, i, total))
                obs, total = theirs.reset()[0], 0
    assert data.episode_returns.tolist() == [total for *_, total in sorted(endings)]
    assert (data.terminated & data.truncated).any()


@pytest.mark.parametrize("threads", [1, 2, 3])
def test_two_rollouts_equal_one_on_any_number_of_threads(policy, threads):
    whole = rl.rollout(rl.make("CartPole-v1", 1500, threads=1), policy, steps_per_env=60, seed=0)
    env = rl.make("CartPole-v1", 1500, threads=threads)
    parts = rl.rollout(env, policy, steps_per_env=23, seed=0), rl.rollout(env, policy, steps_per_env=37)
    for name in [*FIELDS, "episode_returns"]:
        np.testing.assert_array_equal(np.concatenate([getattr(part, name) for part in parts]), getattr(whole, name))


def test_a_rollout_goes_on_from_a_step():
    env = rl.make("CartPole-v1", 2)
    env.reset(seed=0)
    obs = env.step([0, 1])[0]
    np.testing.assert_array_equal(rl.rollout(env, steps_per_env=1).obs[0], obs)


def test_neighbouring_seeds_share_no_instance():
    starts = [rl.rollout(rl.make("CartPole-v1", 4), steps_per_env=1, seed=seed).obs[0] for seed in (0, 1)]
    assert len(np.unique(np.concatenate(starts), axis=0)) == 8


def test_the_default_policy_is_uniform():
    data = rl.rollout(rl.make("Acrobot-v1", 100), steps_per_env=500, seed=0)
    assert_drawn_with(data.actions.ravel(), [1 / 3] * 3)
    np.testing.assert_allclose(data.log_probs, -np.log(3))
    data = rl.rollout(rl.make("Pendulum-v1", 100), steps_per_env=500, seed=0)
    assert_drawn_with(np.digitize(data.actions.ravel(), [-2, -1, 0, 1, 2]), [0, 0.25, 0.25, 0.25, 0.25, 0])
    np.testing.assert_allclose(data.log_probs, -np.log(4))


def test_out_reuses_memory_and_is_checked_first():
    env = rl.make("CartPole-v1", 3)
    data = rl.rollout(env, steps_per_env=5, seed=0)
    obs, expected = data.obs, rl.rollout(env, steps_per_env=5, seed=1).obs
    assert rl.rollout(env, steps_per_env=5, seed=1, out=data).obs is obs
    np.testing.assert_array_equal(obs, expected)
    state = env.state
    with pytest.raises(ValueError, match=r"out\.obs"):
        rl.rollout(env, steps_per_env=6, out=data)
    data.next_obs = data.obs
    with pytest.raises(ValueError, match="share memory"):
        rl.rollout(env, steps_per_env=5, out=data)
    np.testing.assert_array_equal(env.state, state)


def test_evaluate_plays_gymnasiums_episodes(policy):
    result = rl.evaluate("CartPole-v1", policy, episodes=70, gamma=0.9, max_steps=20, seed=5)
    episodes = same_episodes(gymnasium.make("CartPole-v1"), policy.probabilities, 5, "episodes", range(70))
    assert result.lengths.tolist() == [min(20, len(e.rewards)) for e in episodes]
    assert result.truncated.tolist() == [len(e.rewards) > 20 for e in episodes]
    assert 0 < result.truncated.sum() < 70
    np.testing.assert_allclose(result.returns, [baseline.returns_to_go(e.rewards[:20], 0.9)[0] for e in episodes])


@pytest.mark.parametrize("threads", [1, 2, 3])
def test_an_episode_depends_on_the_seed_and_its_number_alone(policy, threads):
    many = rl.evaluate("CartPole-v1", policy, episodes=5000, seed=0, threads=threads)
    for count in (1, 37, 3000):
        few = rl.evaluate("CartPole-v1", policy, episodes=count, seed=0, threads=1)
        np.testing.assert_array_equal(many.returns[:count], few.returns)


@given(st.integers(0, 12), st.integers(1, 9), st.floats(0, 1), st.floats(0, 1), st.integers(0, 99))
def test_returns_and_advantages_follow_their_definitions(steps, instances, gamma, lam, seed):
    rng = np.random.default_rng(seed)
    rewards, values, later = rng.integers(-9, 9, (3, steps, instances)).astype(float)
    terminated, truncated = rng.random((2, steps, instances)) < 0.2
    data = rl.Transitions(values, values, rewards, later, terminated, truncated)
    advantages = rl.advantages(data, values, later, gamma=gamma, lam=lam)
    returns = rl.discounted_returns(data, later, gamma=gamma)
    for i in range(instances):
        outcomes = rewards[:, i], terminated[:, i], truncated[:, i]
        expected = baseline.advantages(*outcomes, values[:, i], later[:, i], gamma, lam)
        np.testing.assert_allclose(advantages[:, i], expected, atol=1e-12)
        cut = truncated[:, i] | (np.arange(steps) == steps - 1)
        np.testing.assert_allclose(
            returns[:, i], baseline.advantages(*outcomes, 0, later[:, i] * cut, gamma, 1), atol=1e-12
        )


def test_a_time_limit_bootstraps_unless_the_episode_also_terminated():
    data = rl.Transitions([0] * 4, [0] * 4, [1, 2, 4, 8], [0] * 4, [0, 0, 1, 0], [0, 1, 1, 0])
    assert rl.discounted_returns(data, 100, gamma=0.5).tolist() == [27, 52, 4, 58]


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("steps_per_env", lambda: rl.rollout("CartPole-v1", steps_per_env=-1)),
        ("steps_per_env", lambda: rl.rollout("CartPole-v1", steps_per_env=10**15)),
        ("episodes", lambda: rl.evaluate("CartPole-v1", episodes=10**15)),
        ("episodes", lambda: rl.evaluate("CartPole-v1", episodes=0.5)),
        ("gamma", lambda: rl.evaluate("CartPole-v1", gamma=np.nan)),
        ("policy", lambda: rl.evaluate("CartPole-v1", "greedy")),
        ("SoftmaxPolicy", lambda: rl.estimate_gradient("CartPole-v1", None, episodes=1, gamma=1)),
        ("rewards", lambda: rl.Transitions([0, 0], [0, 0], [0, np.nan], [0, 0], [0, 0], [0, 0])),
        ("next_obs", lambda: rl.Transitions([0, 0], [0, 0], [0, 0], [0, np.inf], [0, 0], [0, 0])),
        ("terminated", lambda: rl.Transitions([0, 0], [0, 0], [0, 0], [0, 0], [0, 2], [0, 0])),
        ("actions", lambda: rl.Transitions([0, 0], [0], [0, 0], [0, 0], [0, 0], [0, 0])),
        ("next_values", lambda: rl.discounted_returns(rl.rollout("CartPole-v1", steps_per_env=2), [1], gamma=1)),
    ],
)
def test_bad_arguments_are_named(name, call):
    with pytest.raises((ValueError, TypeError, MemoryError), match=name):
        call()
