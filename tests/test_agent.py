"""What every agent promises, whatever its algorithm."""

import copy
import pickle
import threading

import numpy as np
import pytest

import rlfast as rl
from tests.helpers import assert_same_agent, random_mdp, random_policy, run_python

SLOWING = rl.Decay(0.01, 0.001, 1500)
WORLD = random_mdp(masked=True, max_episode_steps=20)[0]
CASES = [
    ("CartPole-v1", rl.Reinforce()),
    ("CartPole-v1", rl.Reinforce(rl.Raw(), batch_episodes=3, learning_rate=SLOWING, baseline=rl.MLP(5), entropy=0.1)),
    ("CartPole-v1", rl.Reinforce(stepwise=True)),
    (WORLD, rl.Reinforce(baseline=rl.Tabular())),
    ("CartPole-v1", rl.Sarsa(lam=0.9, trace="true_online", epsilon=SLOWING)),
    ("CartPole-v1", rl.ExpectedSarsa(rl.Fourier(1), lam=0.5)),
    ("CartPole-v1", rl.QLearning(rl.MLP(9), lam=0.5)),
    ("CartPole-v1", rl.TD(rl.RBF(2), policy=rl.SoftmaxPolicy("CartPole-v1", rl.MLP(3), seed=0), behavior="uniform")),
    ("Taxi-v4", rl.QLearning(learning_rate=SLOWING)),
    (WORLD, rl.Sarsa(rl.FeatureTable(np.arange(54).reshape(6, 3, 3) / 54))),
    (WORLD, rl.MonteCarlo(rl.MLP(3), policy=random_policy(WORLD))),
    (WORLD, rl.LSTD(lam=0.5)),
    (WORLD, rl.ActorCritic(lam=0.5)),
    ("Pendulum-v1", rl.ActorCritic(rl.MLP(5, "tanh"), lam=0.5)),
    ("Pendulum-v1", rl.PPO(rl.MLP(5), num_envs=3, rollout_steps=70, learning_rate=SLOWING)),
    (WORLD, rl.PPO(rollout_steps=9)),
    ("CartPole-v1", rl.DQN(rl.MLP(9), learning_starts=9, buffer_size=500, num_envs=70, epsilon=SLOWING, n_step=3)),
    (WORLD, rl.DQN(learning_starts=0, prioritized=True, batch_size=8, train_every=4, num_envs=4, target_every=7)),
]


@pytest.fixture(params=CASES, ids=lambda case: f"{type(case[1]).__name__}{CASES.index(case)}")
def new(request):
    return lambda seed=0, **kwargs: rl.Agent(*request.param, seed=seed, **kwargs)


@pytest.mark.simd
@pytest.mark.parametrize("model", [rl.Raw(), rl.MLP((17, 9))])
@pytest.mark.parametrize("batch", [32, 301])
def test_threads_do_not_change_the_bits(model, batch):
    settings = rl.Reinforce(model, batch_episodes=batch, baseline=model)
    agents = [rl.Agent("Acrobot-v1", settings, seed=0, threads=n).train(steps=500_000) for n in (1, 2, 3)]
    for other in agents[1:]:
        assert_same_agent(agents[0], other)


def test_seeds(new):
    assert new(0).train(steps=2000).weights != new(1).train(steps=2000).weights
    drawn = new(None).train(steps=2000)
    assert drawn.seed != new(None).seed
    assert_same_agent(drawn, new(drawn.seed).train(steps=2000))


@pytest.mark.parametrize(("unit", "parts"), [("steps", [1, 0, 776, 1, 1222]), ("episodes", [1, 2, 37, 1])])
def test_split_budgets_equal_their_sum(new, unit, parts):
    agent = new()
    for part in parts:
        agent.train(**{unit: part})
    assert_same_agent(agent, new().train(**{unit: sum(parts)}))


def test_a_run_resumed_in_a_new_process_has_the_same_bits(new, tmp_path):
    new().train(steps=777).save(path := tmp_path / "agent")
    run_python(f"rl.load({str(path)!r}).train(steps=1223).save({str(path)!r})")
    assert_same_agent(rl.load(path), new().train(steps=2000))


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, lambda agent: pickle.loads(pickle.dumps(agent))])
def test_a_copy_goes_on_alike_and_alone(new, clone):
    agent = new().train(steps=777)
    twin = clone(agent).train(steps=1223)
    assert agent.steps < twin.steps
    assert_same_agent(twin, agent.train(steps=1223))


def test_a_policy_is_a_snapshot(new):
    agent = new().train(steps=500)
    policy, weights = agent.policy, agent.weights
    assert agent.train(steps=3000).weights != weights
    if hasattr(agent.algorithm, "policy"):
        assert np.all(policy == agent.algorithm.policy)
    else:
        assert policy.weights == weights


def test_a_callback_changes_nothing_and_may_read_evaluate_and_save(new, tmp_path):
    def callback(agent):
        rl.evaluate(agent._env, agent.policy, episodes=2)
        agent.save(tmp_path / "agent")
        with pytest.raises(RuntimeError, match="already training"):
            agent.train(steps=1)
        seen.append(agent.steps)

    seen = []
    assert_same_agent(new().train(steps=9000, callback=callback, every=3000), new().train(steps=9000))
    assert [steps // 3000 for steps in seen] == [1, 2, 3]


@pytest.mark.parametrize("answer", [False, np.False_, KeyError("mine")])
def test_an_early_stop_sets_the_total_to_the_count_reached(new, answer):
    def callback(agent):
        if isinstance(answer, Exception):
            raise answer
        return answer

    agent = new()
    try:
        agent.train(steps=10**9, callback=callback, every=100)
    except KeyError as error:
        assert error is answer  # noqa: PT017
    reached = agent.steps
    assert 100 <= reached < 2000
    assert_same_agent(agent.train(steps=1000), new().train(steps=reached + 1000))


def test_reinforce_stops_at_the_first_batch_boundary_past_either_budget():
    def agent():
        return rl.Agent(rl.make("MountainCar-v0", max_episode_steps=10), rl.Reinforce(batch_episodes=4))

    assert [agent().train(steps=n).steps for n in (0, 1, 40, 41)] == [0, 40, 40, 80]
    assert agent().train(steps=2**62, episodes=5).steps == agent().train(steps=80, episodes=99).steps == 80


def test_target_return_stops_as_soon_as_it_is_reached():
    returns = rl.Agent("CartPole-v1", rl.Reinforce(), seed=0).train(steps=10**8, target_return=200).history.returns
    assert returns[-132:-32].mean() < 200 <= returns[-100:].mean()


def test_an_agent_leaves_the_environment_that_it_was_given_alone():
    env = rl.make("CartPole-v1", 2)
    env.reset(seed=0)
    before = pickle.dumps(env)
    rl.Agent(env, rl.Reinforce()).train(steps=1000)
    assert pickle.dumps(env) == before


def test_overlapping_calls_on_one_agent_raise_or_take_turns(new):
    agent, done = new(), []

    def train():
        for _ in range(30):
            try:
                done.append(agent.train(steps=2000))
            except RuntimeError:
                continue

    threads = [threading.Thread(target=train) for _ in range(3)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    assert_same_agent(agent, new().train(steps=2000 * len(done)))


def test_the_progress_bar_shows_when_asked_and_not_in_a_pipe(capsys):
    rl.Agent("CartPole-v1", rl.Reinforce()).train(steps=15_000_000)
    assert capsys.readouterr().err == ""
    rl.Agent("CartPole-v1", rl.Reinforce()).train(steps=10_000, progress=True)
    assert "10.0k/10.0k" in capsys.readouterr().err


@pytest.mark.parametrize(
    "kwargs",
    [
        {},
        *({"steps": steps} for steps in (-1, 0.5, np.nan, "9", 2**63)),
        {"target_return": np.nan},
        {"callback": 3},
        {"every": 5, "steps": 9},
        {"every": 0, "callback": print},
    ],
    ids=str,
)
def test_bad_budgets_are_named(kwargs):
    agent = rl.Agent("CartPole-v1", rl.Reinforce())
    with pytest.raises((ValueError, TypeError), match=next(iter(kwargs), "steps")):
        agent.train(**kwargs)
    assert agent.steps == 0


def test_history_keeps_the_latest_ten_million_episodes():
    env = rl.make("CartPole-v1", max_episode_steps=1)
    agent = rl.Agent(env, rl.Reinforce(rl.Raw(), batch_episodes=1000)).train(episodes=10**7 + 1000)
    np.testing.assert_array_equal(agent.history.steps, np.arange(1001, 10**7 + 1001))
