import copy
import pickle

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import chisquare

import rlfast as rl
from benchmarks.baselines.replay import ListBuffer
from rlfast.envs import trees
from tests.helpers import MODES, random_mdp, run_python
from tests.test_policies import assert_drawn_with

pytestmark = pytest.mark.simd

KINDS = [rl.ReplayBuffer, rl.PrioritizedReplayBuffer]


def numbers(kind=rl.ReplayBuffer, capacity=8, **kwargs):
    return kind.from_spaces(spaces.Discrete(100), spaces.Discrete(2), capacity, seed=0, **kwargs)


def contents(buffer):
    """Every row that can be drawn, by its id."""
    batch = buffer.sample(60 * len(buffer))
    ids, places = np.unique(batch.indices, return_index=True)
    return {
        int(i): tuple(None if x is None else x[place].tolist() for x in batch[:6])
        for i, place in zip(ids, places, strict=True)
    }


class Wanderer(gymnasium.Env):
    """Every observation is new. It tells the log of each real transition."""

    observation_space, action_space = spaces.Box(0, 1e9, (3,)), spaces.Discrete(2)

    def __init__(self, instance, log):
        self.instance, self.log, self.clock = instance, log, 0

    def observe(self):
        self.clock += 1
        self.obs = np.array([self.instance, self.clock, 0], np.float32)
        return self.obs

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observe(), {}

    def step(self, action):
        before, reward = self.obs, int(self.np_random.integers(3)) * 10**self.instance
        outcome = reward, self.observe(), *(self.np_random.random(2) < 0.15).tolist()
        self.log.add(self.instance, before.tolist(), action, reward, outcome[1].tolist(), *outcome[2:])
        return outcome[1], reward, *outcome[2:], {}


@settings(max_examples=300)
@given(
    kind=st.sampled_from(KINDS),
    capacity=st.integers(1, 30),
    n_step=st.integers(1, 5),
    instances=st.integers(1, 4),
    mode=st.sampled_from(MODES),
    events=st.lists(st.sampled_from(["step"] * 6 + ["reset", "reset some", "end", "copy"]), max_size=60),
    seed=st.integers(0, 99),
)
def test_it_holds_what_a_buffer_of_lists_holds(kind, capacity, n_step, instances, mode, events, seed):
    log, rng = ListBuffer(capacity, n_step, 0.5), np.random.default_rng(seed)
    env = SyncVectorEnv([lambda i=i: Wanderer(i, log) for i in range(instances)], autoreset_mode=AutoresetMode(mode))
    buffer, obs = kind(env, capacity, n_step=n_step, gamma=0.5, seed=seed), env.reset(seed=seed)[0]
    for event in ["step", *events]:
        some = (rng.random(instances) < 0.5) | (np.arange(instances) == 0) | (event == "reset")
        if event == "step":
            actions = rng.integers(2, size=instances)
            next_obs, rewards, terminated, truncated, info = env.step(actions)
            buffer.add(obs, actions, rewards, next_obs, terminated, truncated, info)
            obs, some = next_obs, (terminated | truncated) & (mode == "Disabled")
        if event == "copy":
            buffer = pickle.loads(pickle.dumps(buffer))
        elif some.any():
            obs = env.reset(options={"reset_mask": some})[0]
            if event == "end":
                buffer.end_episodes(some)
    assert len(buffer) == len(log.ids())
    assert contents(buffer) == {i: log.window(i) for i in log.ids()}


@pytest.mark.parametrize("mode", MODES[:2])
def test_no_reset_step_is_stored_from_steps_or_rollouts(mode):
    env = rl.make(
        rl.FiniteMDP(np.eye(4, k=1)[:, None], np.zeros((4, 1)), start=0, terminal=[3]), 2, autoreset_mode=mode
    )
    buffer = rl.ReplayBuffer(env, 99)
    buffer.extend(rl.rollout(env, steps_per_env=3))
    obs = env.state[:, 0]
    for _ in range(12):
        next_obs, rewards, *rest = env.step([0, 0])
        buffer.add(obs, [0, 0], rewards, next_obs, *rest)
        obs = next_obs
    rows = [(row[0], row[3]) for row in contents(buffer).values()]
    assert rows == [(0, 1), (0, 1), (1, 2), (1, 2), (2, 3), (2, 3)] * (4 if mode == "NextStep" else 5)


def test_end_episodes_keeps_a_row_that_only_looks_like_a_reset_or_a_continuation():
    buffer = rl.ReplayBuffer(rl.make("FrozenLake-v1"), 9, n_step=2, gamma=0.5)
    for truncated in (False, True, False):
        buffer.add([0], [0], [0], [0], [False], [truncated])
        buffer.end_episodes()
    assert [row[5] for row in contents(buffer).values()] == [0.5] * 3


def test_the_last_observation_is_not_lost():
    buffer = numbers(capacity=3)
    for obs, truncated in (50, False), (51, False), (7, True), (0, False), (1, False):
        buffer.add(obs, 0, 0, obs + 1, False, truncated)
    assert [(row[0], row[3]) for row in contents(buffer).values()] == [(7, 8), (0, 1), (1, 2)]


@pytest.mark.parametrize(("terminated", "discount"), [(False, 0.25), (True, 0)])
def test_n_step_sums_stop_at_an_end(terminated, discount):
    buffer = numbers(n_step=3, gamma=0.5)
    buffer.extend(rl.Transitions([0, 1, 2], [0] * 3, [1, 2, 100], [1, 2, 3], [0, terminated, 0], [0, 1, 0]))
    assert contents(buffer)[0] == (0, 0, 2, 2, terminated, discount)


def test_n_step_sums_never_mix_instances():
    buffer = numbers(num_envs=2, n_step=3, gamma=1)
    for _ in range(50):
        buffer.add([0, 0], [0, 0], [1, 1000], [0, 0], [False] * 2, [False] * 2)
    assert [row[2] for row in contents(buffer).values()] == [3, 3000, 3, 3000, 2, 2000, 1, 1000]


def filled(kind, count, **kwargs):
    buffer, zeros = numbers(kind, **kwargs), np.zeros(count, int)
    buffer.extend(rl.Transitions(*[zeros] * 6))
    return buffer


@pytest.mark.parametrize("count", [2, 37, 100])
def test_rows_are_drawn_uniformly(count):
    buffer = filled(rl.ReplayBuffer, count, capacity=70)
    batch = buffer.sample(200_000)
    assert_drawn_with(batch.indices, (np.arange(count) >= count - 70) / len(buffer))
    assert (batch.discounts, set(batch.weights)) == (None, {1})


@pytest.mark.parametrize("count", [3, 9, 600])
def test_rows_are_drawn_by_priority_to_the_alpha_and_weighed(count):
    buffer, priorities = filled(rl.PrioritizedReplayBuffer, count, capacity=1000), np.geomspace(0.1, 9, count)
    buffer.update_priorities(range(count), torch.tensor(priorities))
    batch, chances = buffer.sample(300_000, beta=0.7), priorities**0.6 / (priorities**0.6).sum()
    assert_drawn_with(batch.indices, chances)
    wrong = priorities**0.55 / (priorities**0.55).sum()
    assert chisquare(np.bincount(batch.indices), 300_000 * wrong).pvalue < 1e-9
    np.testing.assert_allclose(batch.weights, (chances[batch.indices] / chances[0]) ** -0.7, rtol=1e-6)


def test_a_new_row_has_the_largest_priority_now_stored():
    buffer = filled(rl.PrioritizedReplayBuffer, 2, alpha=0.5)
    buffer.update_priorities([0, 1], [900, 900])
    buffer.update_priorities([0, 1], [4, 1])
    buffer.add(0, 0, 0, 0, False, False)
    assert_drawn_with(buffer.sample(100_000).indices, [0.4, 0.2, 0.4])


def test_an_empty_slot_is_never_drawn():
    buffer, rng = filled(rl.PrioritizedReplayBuffer, 777, capacity=1000, alpha=1), np.random.default_rng(0)
    for _ in range(1000):
        buffer.update_priorities(rng.integers(777, size=100), 10 ** rng.uniform(-8, 8, 100))
    buffer.update_priorities(range(777), (np.arange(777) == 123) * 1e-8)
    assert set(buffer.sample(100_000).indices) == {123}
    buffer.update_priorities([123], [0])
    for empty in buffer, numbers():
        with pytest.raises(ValueError, match="nothing can be drawn"):
            empty.sample(1)


def test_a_late_priority_cannot_hit_a_newer_row():
    buffer = filled(rl.PrioritizedReplayBuffer, 6, capacity=4)
    buffer.update_priorities([0, 1], [1e9, 0])
    assert_drawn_with(buffer.sample(10_000).indices, [0, 0, 0.25, 0.25, 0.25, 0.25])


NESTED = spaces.Dict(
    image=spaces.Box(0, 255, (3, 5, 3), np.uint8),
    half=spaces.Box(-1, 1, (), np.float16),
    rest=spaces.Tuple(
        [spaces.Discrete(3, start=-1), spaces.MultiBinary(2), spaces.MultiDiscrete([2, 9], np.int16, start=[5, 0])]
    ),
    wide=spaces.Box(-1, 1, (2,), np.float64),
)


class Sampler(gymnasium.Env):
    def __init__(self):
        self.observation_space, self.action_space, self.seen = copy.deepcopy(NESTED), NESTED["rest"], []

    def reset(self, *, seed=None, options=None):
        self.obs = self.observation_space.sample()
        return self.obs, {}

    def step(self, action):
        self.seen.append((self.obs, action, self.reset()[0]))
        return self.obs, 1, False, len(self.seen) % 3 == 0, {}


@pytest.mark.parametrize("mode", [None, *MODES[:2]])
def test_any_space_keeps_its_dtypes(mode, tmp_path):
    source = Sampler()
    env = SyncVectorEnv([lambda: source], autoreset_mode=AutoresetMode(mode)) if mode else source
    buffer, obs = rl.ReplayBuffer(env, 99), env.reset()[0]
    for _ in range(9):
        next_obs, rewards, *rest = env.step(actions := env.action_space.sample())
        buffer.add(obs, actions, rewards, next_obs, *rest)
        obs = next_obs
    buffer.save(tmp_path / "buffer")
    batch = rl.load(tmp_path / "buffer").sample(50)
    for k, (space, drawn) in enumerate(
        [(NESTED, batch.obs), (NESTED["rest"], batch.actions), (NESTED, batch.next_obs)]
    ):
        expected = zip(*(trees.split(space, source.seen[i][k], "") for i in batch.indices), strict=True)
        for (_, leaf), array, rows in zip(
            trees.leaves(space, ""), trees.split(space, drawn, ""), expected, strict=True
        ):
            assert (array.dtype, array.flags.c_contiguous, array.flags.writeable) == (leaf.dtype, True, True)
            np.testing.assert_array_equal(array, rows)
    buffer.extend(
        rl.Transitions(batch.obs, batch.actions, batch.rewards, batch.next_obs, batch.terminated, batch.terminated)
    )
    assert len(buffer) == len(source.seen) + 50


@pytest.mark.parametrize("mode", MODES[:2])
def test_masks_travel_with_the_rows(mode):
    mdp = random_mdp(masked=True, max_episode_steps=4)[0]
    env, policy = rl.make(mdp, 3, autoreset_mode=mode), rl.SoftmaxPolicy(mdp, rl.Tabular())
    buffer, obs = rl.ReplayBuffer(env, 999, n_step=2, gamma=1), env.reset(seed=0)[0]
    for _ in range(30):
        next_obs, rewards, *rest = env.step(actions := policy(obs))
        buffer.add(obs, actions, rewards, next_obs, *rest)
        obs = next_obs
    buffer.extend(rl.rollout(env, steps_per_env=30))
    batch = buffer.sample(999)
    np.testing.assert_array_equal(batch.next_allowed, mdp.allowed[batch.next_obs])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("obs", [[0], [last]]) for last in (0.5, 300, -1, np.nan)),
        ("obs", [0, 0]),
        *(("actions", [0, last]) for last in (2, -1, 0.5, np.nan)),
        ("actions", np.array([0, 2])),
        ("rewards", np.array([0, np.inf], np.float32)),
        ("rewards", [0, 1e300]),
        ("rewards", 0),
        ("next_obs", None),
        ("terminated", [0, 2]),
        ("truncated", [False]),
    ],
)
def test_a_bad_add_is_named_and_stores_nothing(kind, name, value):
    buffer = kind.from_spaces(spaces.Box(0, 255, (1,), np.uint8), spaces.Discrete(2), 3, num_envs=2)
    step = {
        "obs": [[0], [0]],
        "actions": [0, 1],
        "rewards": [0, 0],
        "next_obs": [[0], [0]],
        "terminated": [0, 0],
        "truncated": [0, 0],
    }
    buffer.add(**step)
    before = pickle.dumps(buffer)
    with pytest.raises((ValueError, TypeError), match=name):
        buffer.add(**step | {name: value})
    assert pickle.dumps(buffer) == before


@pytest.mark.parametrize(
    ("message", "call"),
    [
        ("priorities", lambda buffer: buffer.update_priorities([0, 1], [5, np.nan])),
        ("priorities", lambda buffer: buffer.update_priorities([0, 1], [5, -1])),
        ("priorities", lambda buffer: buffer.update_priorities([0, 1], [5])),
        ("indices", lambda buffer: buffer.update_priorities([0, 3], [5, 5])),
        ("indices", lambda buffer: buffer.update_priorities([0, -1], [5, 5])),
        ("obs", lambda buffer: buffer.add(100, 0, 0, 0, False, False)),
        ("actions", lambda buffer: buffer.add(0, 2**70, 0, 0, False, False)),
        ("actions", lambda buffer: buffer.add(0, np.float32(0.5), 0, 0, False, False)),
        ("rewards", lambda buffer: buffer.add(0, 0, 1e300, 0, False, False)),
        ("terminated", lambda buffer: buffer.add(0, 0, 0, 0, None, False)),
        ("batch_size", lambda buffer: buffer.sample(-1)),
        ("batch_size", lambda buffer: buffer.sample(10**15)),
        ("beta", lambda buffer: buffer.sample(1, beta=2)),
        ("capacity", lambda _: numbers(capacity=10**15)),
        ("gamma", lambda _: numbers(n_step=2)),
        ("Text", lambda _: rl.ReplayBuffer.from_spaces(spaces.Text(3), spaces.Discrete(2), 9)),
        ("final_obs", lambda _: rl.ReplayBuffer(rl.make("Taxi-v4", autoreset_mode="SameStep"), 9).add(*[[0]] * 5, [1])),
    ],
)
def test_other_bad_calls_change_nothing(message, call):
    buffer = filled(rl.PrioritizedReplayBuffer, 3)
    before = pickle.dumps(buffer)
    with pytest.raises((ValueError, TypeError, MemoryError), match=message):
        call(buffer)
    assert pickle.dumps(buffer) == before


@pytest.mark.parametrize(
    "name", ["replay.ahead", "replay.last", "replay.entries", "replay.tails", "replay.masses", "replay.added"]
)
def test_a_saved_buffer_with_wrong_contents_is_refused(name, tmp_path):
    filled(rl.PrioritizedReplayBuffer, 3).save(path := tmp_path / "buffer.npz")
    with np.load(path) as saved:
        arrays = dict(saved)
    np.savez(path, **arrays | {name: arrays[name] + 200 if arrays[name].dtype == np.uint8 else arrays[name] - 9})
    with pytest.raises(ValueError, match="saved"):
        rl.load(path)


@pytest.mark.parametrize(("kind", "extra"), [("ReplayBuffer", 24), ("PrioritizedReplayBuffer", 40)])
@pytest.mark.parametrize("size", [4, 64])
def test_each_observation_is_stored_once(kind, extra, size):
    code = f"""
        from gymnasium import spaces
        used = lambda: int(open("/proc/self/statm").read().split()[1]) * 4096
        obs, zeros = np.random.default_rng(0).random((501, 8, {size}), np.float32), np.zeros((500, 8), int)
        data, before = rl.Transitions(obs[:-1], zeros, zeros, obs[1:], zeros, zeros), used()
        buffer = rl.{kind}.from_spaces(spaces.Box(0, 1, ({size},)), spaces.Discrete(2), 10**6)
        for _ in range(500):
            buffer.extend(data)
        print((used() - before) / len(buffer))
    """
    assert 4 * size < float(run_python(code)) <= 4 * size + 8 + extra
