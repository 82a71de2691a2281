"""Finite MDPs as environments: the toy-text ids, users' tables and grid worlds."""

import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import rlfast as rl
from tests.helpers import MODES, random_mdp, run_python
from tests.test_env_parity import pair
from tests.test_policies import assert_drawn_with

TOY_TEXT = ["FrozenLake-v1", "FrozenLake8x8-v1", "CliffWalking-v1", "CliffWalkingSlippery-v1", "Taxi-v4"]


def without_prob(info):
    kept = {key: value for key, value in info.items() if "prob" not in key}
    return {
        key: without_prob(value) if isinstance(value, dict) else np.asarray(value).tolist()
        for key, value in kept.items()
    }


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("env_id", "kwargs"),
    [
        *((env_id, {}) for env_id in TOY_TEXT),
        ("FrozenLake-v1", {"desc": ["SFS", "HFG"], "success_rate": 0.7}),
        ("Taxi-v4", {"is_rainy": True}),
    ],
)
def test_toy_text_follows_gymnasium_exactly(env_id, kwargs, mode):
    ours, theirs = pair(env_id, 5, mode, max_episode_steps=30, **kwargs)
    assert (ours.observation_space, ours.action_space) == (theirs.observation_space, theirs.action_space)
    results = ours.reset(seed=3), theirs.reset(seed=3)
    for _ in range(200):
        assert results[0][0].dtype == results[1][0].dtype
        np.testing.assert_array_equal(results[0][:-1], results[1][:-1])
        assert without_prob(results[0][-1]) == without_prob(results[1][-1])
        if mode == "Disabled" and len(results[1]) == 5 and (ended := results[1][2] | results[1][3]).any():
            np.testing.assert_array_equal(*(env.reset(options={"reset_mask": ended})[0] for env in (ours, theirs)))
        actions = theirs.action_space.sample()
        results = ours.step(actions), theirs.step(actions)


@pytest.mark.parametrize("env_id", TOY_TEXT)
def test_toy_text_passes_check_env_and_renders(env_id):
    check_env(gymnasium.make(f"rlfast/{env_id}").unwrapped, skip_render_check=True)
    envs = pair(env_id, 2, render_mode="ansi")
    for env in envs:
        env.reset(seed=0), env.step(np.array([1, 2]))
    assert envs[0].render() == envs[1].render()


def test_termination_is_not_hidden_by_the_limit():
    env = rl.make("FrozenLake-v1", is_slippery=False, max_episode_steps=6)
    path = np.zeros(16, int)
    path[[0, 4, 8, 9, 13, 14]] = 1, 1, 2, 1, 2, 2
    data = rl.rollout(env, path, steps_per_env=6)
    assert (data.terminated[5, 0], data.truncated[5, 0]) == (True, True)
    agent = rl.Agent(env, rl.QLearning(learning_rate=1), weights={"weight": np.full((4, 16), 50)}).update(data)
    assert agent.values(14)[2] == 1


@pytest.mark.parametrize("mode", MODES)
def test_no_reset_step_is_stored(mode):
    counter = rl.FiniteMDP(np.eye(4, k=1)[:, None], np.ones((4, 1)), start=0, terminal=[3])
    data = rl.rollout(rl.make(counter, 2, autoreset_mode=mode), steps_per_env=9)
    assert data.obs[:, 1].tolist() == (data.next_obs[:, 1] - 1).tolist() == [0, 1, 2] * 3
    assert data.episode_returns.tolist() == [3] * 6


@pytest.mark.parametrize("states", [2, 9, 100])
def test_starts_and_successors_are_drawn_with_their_probabilities(states):
    rng = np.random.default_rng(0)
    p = rng.dirichlet(np.full(states, 5), (states, 2)) * (np.arange(states) % 7 != 3)
    p /= p.sum(2, keepdims=True)
    env = rl.make(rl.FiniteMDP(p, np.zeros((states, 2)), start=p[0, 0]), 100_000)
    assert_drawn_with(env.reset(seed=0)[0], p[0, 0])
    env.state = np.ones((100_000, 1))
    assert_drawn_with(env.step(np.ones(100_000, int))[0], p[1, 1])


def test_every_form_gives_the_same_table():
    mdp, p, r = random_mdp(terminal=[5], masked=True)
    lists = {s: {a: [(p[s, a, t], t, r[s, a, t], t == 5) for t in range(6)] for a in range(3)} for s in range(6)}
    flat = sparse.coo_array(p.reshape(18, 6))
    halves = sparse.coo_matrix((np.tile(flat.data / 2, 2), np.tile(flat.coords, 2)), flat.shape)
    ignored = np.where(mdp.allowed[..., None] & (np.arange(6) != 5)[:, None, None], p, np.nan)
    for twin in [
        rl.FiniteMDP(p.tolist(), r.astype(np.float32), terminal=np.arange(6) == 5, allowed=mdp.allowed.astype(int)),
        rl.FiniteMDP(halves, sparse.csc_array(r.reshape(18, 6)), terminal={5}, allowed=mdp.allowed),
        rl.FiniteMDP(ignored, r + 0 * ignored, terminal=5, allowed=mdp.allowed),
        rl.FiniteMDP.from_outcomes(lists, terminal=[5], allowed=mdp.allowed),
        pickle.loads(pickle.dumps(mdp)),
    ]:
        assert twin._task.table == mdp._task.table
    assert mdp.start.tolist() == [0.2] * 5 + [0]


def test_from_gymnasium_keeps_the_limit_and_refuses_what_the_table_leaves_out():
    lake = rl.FiniteMDP.from_gymnasium("FrozenLake-v1", map_name="8x8")
    assert (lake.num_states, lake.num_actions, lake.max_episode_steps, lake.start[0]) == (64, 4, 100, 1)
    for env in [
        "Blackjack-v1",
        gymnasium.make("Taxi-v4", fickle_passenger=True),
        gymnasium.wrappers.TransformReward(gymnasium.make("Taxi-v4"), abs),
    ]:
        with pytest.raises(ValueError, match="table"):
            rl.FiniteMDP.from_gymnasium(env)


def edited(array, index, value):
    array = np.array(array, float)
    array[index] = value
    return array


P, R = np.full((3, 2, 3), 1 / 3), np.zeros((3, 2))


@pytest.mark.parametrize(
    ("message", "arguments"),
    [
        ("state 2, action 1 sum to 1.0000", {"transitions": edited(P, (2, 1, 0), 1 / 3 + 1e-5)}),
        ("state 1, action 0 sum to 0", {"transitions": sparse.csr_array(edited(P, (1, 0), 0).reshape(6, 3))}),
        ("state 2, action 1 has the probability -1", {"transitions": edited(P, (2, 1), [1, 1, -1])}),
        ("state 0, action 1 has the probability nan", {"transitions": edited(P, (0, 1, 2), np.nan)}),
        ("state 2, action 1 has the reward inf", {"rewards": edited(R, (2, 1), np.inf)}),
        (r"transitions must have shape \[S, A, S\]", {"transitions": P.transpose(1, 0, 2)}),
        ("rewards must have shape", {"rewards": R.T}),
        ("state 1 no action", {"allowed": [[1, 0], [0, 0], [1, 1]]}),
        ("terminal has the state 3", {"terminal": [3]}),
        ("terminal has the state -1", {"terminal": [-1]}),
        ("dtype bool", {"terminal": [0, 0, 1]}),
        ("start has the state 3", {"start": 3}),
        ("start must be", {"start": [0.5, 0.2, 0.2]}),
        ("coordinates", {"coordinates": np.zeros((2, 2))}),
        ("max_episode_steps", {"max_episode_steps": 0}),
    ],
)
def test_a_malformed_model_is_refused_with_the_place(message, arguments):
    with pytest.raises(ValueError, match=message):
        rl.FiniteMDP(**{"transitions": P, "rewards": R, **arguments})


@pytest.mark.parametrize(
    "outcome", [(1, 2, 0, False), (1, 0.5, 0, False), (1, 0, 0), (1, 0, "1", False), (0.5, 0, 0, True)]
)
def test_a_malformed_outcome_is_refused_with_the_place(outcome):
    with pytest.raises(ValueError, match="state 1, action 0"):
        rl.FiniteMDP.from_outcomes([[[(1, 1, 0, False)]], [[outcome]]])


def test_masks_bind_every_policy_and_travel_with_the_rows():
    mdp = random_mdp(masked=True, max_episode_steps=5)[0]
    env = rl.make(mdp, 50, autoreset_mode="SameStep")
    softmax = rl.SoftmaxPolicy(mdp, rl.Tabular())
    for policy in None, softmax, rl.GreedyPolicy(mdp, rl.MLP(), epsilon=0.5):
        data = rl.rollout(env, policy, steps_per_env=99, seed=0)
        assert set(zip(data.obs.flat, data.actions.flat, strict=True)) >= {(0, 0), (1, 1)}
        assert mdp.allowed[data.obs, data.actions].all()
        np.testing.assert_array_equal(data.next_allowed, mdp.allowed[data.next_obs])
    obs, _, _, _, info = env.step(softmax(env.state[:, 0], seed=0))
    np.testing.assert_array_equal(info["action_mask"], mdp.allowed[obs])
    np.testing.assert_array_equal(info["final_info"]["action_mask"], mdp.allowed[info["final_obs"].astype(int)])
    with pytest.raises(ValueError, match="not allowed"):
        env.step(info["action_mask"].argmin(1))
    with pytest.raises(ValueError, match="state must be"):
        env.state = np.full((50, 1), 6)
    np.testing.assert_array_equal(env.state[:, 0], obs)


@pytest.mark.parametrize(
    "call",
    [
        lambda world: rl.Agent(world, rl.Reinforce()).train(steps=1),
        lambda world: rl.Agent(world, rl.MonteCarlo()).train(steps=1),
        lambda world: rl.Agent(world, rl.Sarsa()).train(episodes=1),
        lambda world: rl.Agent(world, rl.Sarsa()).train(target_return=1),
        lambda world: rl.estimate_gradient(world, rl.SoftmaxPolicy(world, rl.Raw()), episodes=1, gamma=0.9),
    ],
)
def test_what_needs_an_ending_names_the_time_limit(call):
    unreachable = rl.FiniteMDP(np.eye(2)[:, None], np.zeros((2, 1)), terminal=[1])
    for world in rl.GridWorld(), unreachable:
        with pytest.raises(ValueError, match="max_episode_steps"):
            call(world)


def test_a_table_takes_at_most_32_bytes_for_each_transition():
    code = """
        import gc, tracemalloc
        from benchmarks.workloads import sparse_mdp
        rewards, matrix = sparse_mdp("random")
        tracemalloc.start()
        mdp = rl.FiniteMDP(matrix, rewards)
        env = rl.make(mdp)
        print(tracemalloc.get_traced_memory()[0] / matrix.nnz + 1)  # the core adds a number for every eighth
    """
    assert 21 < float(run_python(code)) <= 32


def test_grid_moves_and_rewards():
    world = rl.GridWorld("S#\n.T", r_boundary=-7, r_forbidden=-3, r_target=5, r_other=0.5)
    env = rl.make(world, 5)
    env.reset()
    assert np.array(env.step(range(5))[:2]).tolist() == [[0, 1, 2, 0, 0], [-7, -3, 0.5, -7, 0.5]]
    env.state = np.full((5, 1), 3)
    assert np.array(env.step(range(5))[:3]).tolist() == [[1, 3, 3, 2, 3], [-3, -7, -7, 0.5, 5], [0] * 5]
    assert world.coordinates.tolist() == [[0, 0], [1, 0], [0, 1], [1, 1]]
    chain, rewards = rl.exact.chain(rl.GridWorld("..T", slip=0.5, episodic=True), [1, 1, 1])
    np.testing.assert_allclose(chain.toarray(), [[0.4, 0.6, 0], [0.1, 0.3, 0], [0, 0, 0]])
    np.testing.assert_allclose(rewards, [-0.3, 0.4, 0], atol=1e-15)


@given(
    gap=st.sampled_from(["", " ", "  ", "\t", "\xa0"]),
    end=st.sampled_from(["\n", "\r\n", "\r", " \n\n    "]),
    start=st.sampled_from(["", "\n  ", "\ufeff"]),
    case=st.sampled_from([str.lower, str.upper]),
    form=st.sampled_from([str, str.splitlines, lambda text: [list(row) for row in text.splitlines()]]),
)
def test_a_layout_as_people_type_it_is_the_same_world(gap, end, start, case, form):
    rows = ("S..#", "...T")
    world = rl.GridWorld(form(case(start + "".join(gap.join(row) + end for row in rows)).replace("...", "…")))
    assert (world.layout, world._task.table) == (rows, rl.GridWorld(rows)._task.table)


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ("...\n..", "row 2 of layout has 2 cells"),
        ("..\n.x", "'X' in row 2, column 2"),
        (" \n", "no cells"),
        ([[0, 1]], "text"),
    ],
)
def test_a_bad_layout_is_refused_with_the_place(layout, message):
    with pytest.raises((ValueError, TypeError), match=message):
        rl.GridWorld(layout)
