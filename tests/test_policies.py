import gymnasium
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

import rlfast as rl
from tests.test_models import Shapes

pytestmark = pytest.mark.simd


def constant(kind, outputs, **kwargs):
    """A policy whose model gives these outputs for the observation [0]."""
    return kind(Shapes(1, len(outputs)), rl.Raw(), {"weight": [[0, x] for x in outputs]}, **kwargs)


def assert_drawn_with(actions, probabilities):
    counts, possible = np.bincount(actions, minlength=len(probabilities)), np.asarray(probabilities) > 0
    assert not counts[~possible].any()
    assert chisquare(counts[possible], len(actions) * np.asarray(probabilities)[possible]).pvalue > 1e-4


@pytest.mark.parametrize(
    ("policy", "allowed", "expected"),
    [
        (constant(rl.SoftmaxPolicy, np.log([1, 4, 2, 3])), None, [0.1, 0.4, 0.2, 0.3]),
        (constant(rl.SoftmaxPolicy, np.log([1, 4, 3, 9])), [1, 0, 1, 0], [0.25, 0, 0.75, 0]),
        (constant(rl.SoftmaxPolicy, [-1e300, 1e300, 1e300]), None, [0, 0.5, 0.5]),
        (constant(rl.GreedyPolicy, [2, 2, 2, 2]), None, [0.25] * 4),
        (constant(rl.GreedyPolicy, [1, 2, 0, 2], epsilon=0.2), None, [0.05, 0.45, 0.05, 0.45]),
        (constant(rl.GreedyPolicy, [100, 1, 0], epsilon=0.2), [False, True, True], [0, 0.9, 0.1]),
    ],
)
def test_actions_are_drawn_with_the_stated_probabilities(policy, allowed, expected):
    np.testing.assert_allclose(policy.probabilities([0], allowed=allowed), expected, atol=1e-15)
    assert_drawn_with(policy(np.zeros((100_000, 1)), allowed=allowed, seed=0), expected)


@given(
    st.lists(st.tuples(st.integers(-3, 3), st.booleans()), min_size=1, max_size=20).filter(
        lambda x: any(a for _, a in x)
    )
)
def test_deterministic_takes_the_first_best_allowed_action(options):
    outputs, allowed = zip(*options, strict=True)
    for kind in (rl.SoftmaxPolicy, rl.GreedyPolicy):
        action = constant(kind, outputs)([0], deterministic=True, allowed=allowed)
        assert action == np.argmax(np.where(allowed, outputs, -np.inf))


def test_shapes_and_seeds():
    policy, obs = rl.SoftmaxPolicy("CartPole-v1", rl.Raw()), np.zeros((5, 40, 4))
    assert isinstance(policy(obs[0, 0]), int)
    assert policy.probabilities(obs).shape == (5, 40, 2)
    assert policy(obs[0, :0]).shape == (0,)
    np.testing.assert_array_equal(policy(obs, seed=1), policy(obs, seed=1))
    assert (policy(obs, seed=1) != policy(obs, seed=2)).any()
    assert (policy(obs) != policy(obs)).any()


def test_actions_count_from_the_start_of_their_space():
    env = Shapes(1, 3)
    env.action_space = gymnasium.spaces.Discrete(3, start=-1)
    policy = rl.GreedyPolicy(env, rl.Raw(), {"weight": [[0, 1], [0, 0], [0, 0]]})
    assert policy([0]) == -1
    assert policy([[0], [0]]).tolist() == [-1, -1]


def test_weights_cannot_be_edited_in_place_or_through_the_source():
    source = {"weight": np.ones((2, 5))}
    policy = rl.SoftmaxPolicy("CartPole-v1", rl.Raw(), source)
    source["weight"][:] = 7
    with pytest.raises(ValueError, match="read-only"):
        policy.weights["weight"][0] = 3
    with pytest.raises(TypeError):
        policy.weights["weight"] = source["weight"]
    assert (policy.weights["weight"] == 1).all()


@pytest.mark.parametrize(
    "weights",
    [{"weight": np.ones((5, 2))}, {"w": np.ones((2, 5))}, np.ones((2, 5)), {"weight": [[0] * 5, [0] * 4 + [np.nan]]}],
)
def test_bad_weights_change_nothing(weights):
    for owner in (rl.SoftmaxPolicy("CartPole-v1", rl.Raw()), rl.Agent("CartPole-v1", rl.Reinforce(rl.Raw()))):
        with pytest.raises((ValueError, TypeError), match="weights"):
            owner.weights = weights
        assert not owner.weights["weight"].any()


def test_weights_need_the_activation_spelled_out():
    weights = rl.SoftmaxPolicy("CartPole-v1", rl.MLP()).weights
    with pytest.raises(ValueError, match="activation"):
        rl.SoftmaxPolicy("CartPole-v1", rl.MLP(), weights)
    assert rl.SoftmaxPolicy("CartPole-v1", rl.MLP(activation="relu"), weights).weights == weights


@pytest.mark.parametrize(
    ("message", "call"),
    [
        ("obs", lambda policy: policy([0, 0, 0])),
        ("obs", lambda policy: policy([[0] * 4, [0, 0, 0, np.inf]])),
        ("row 1", lambda policy: policy(np.zeros((2, 4)), allowed=[[1, 0], [0, 0]])),
        ("allowed", lambda policy: policy(np.zeros(4), allowed=[1, 2])),
        ("obs of shape", lambda policy: rl.evaluate("Acrobot-v1", policy)),
        ("Discrete", lambda _: rl.SoftmaxPolicy("Pendulum-v1", rl.Raw())),
        ("epsilon", lambda _: rl.GreedyPolicy("CartPole-v1", rl.Raw(), epsilon=1.1)),
        ("hidden", lambda _: rl.MLP((64, 0.5))),
        ("hidden", lambda _: rl.SoftmaxPolicy("CartPole-v1", rl.MLP((2**20, 2**20)))),
    ],
)
def test_bad_calls_name_the_cause(message, call):
    with pytest.raises((ValueError, MemoryError), match=message):
        call(rl.SoftmaxPolicy("CartPole-v1", rl.Raw()))


@pytest.mark.parametrize("kind", [rl.SoftmaxPolicy, rl.GreedyPolicy])
@pytest.mark.parametrize("row", [0, 1])
def test_outputs_that_overflow_raise(kind, row):
    weights = np.zeros((2, 5))
    weights[row] = 1e308
    with pytest.raises(rl.DivergenceError, match="overflow"):
        kind("CartPole-v1", rl.Raw(), {"weight": weights})([9, 9, 9, 9])
