"""Files that users may have saved must open, whole, in every later version.

`python -m tests.test_saved_formats` writes the current format's files. Those of a released format never change.
"""

import numpy as np
import pytest

import rlfast as rl
from rlfast._files import FORMAT
from tests.helpers import ROOT, random_mdp, random_policy

FOLDER = ROOT / "tests/data/saved"


def examples():
    mdp = random_mdp(masked=True, max_episode_steps=9, coordinates=np.arange(6))[0]
    for env, algorithm in [
        (
            "CartPole-v1",
            rl.Reinforce(rl.MLP(3), baseline=rl.Raw(), batch_episodes=2, learning_rate=rl.Decay(0.1, 0, 999)),
        ),
        (mdp, rl.MonteCarlo(rl.MLP(2, "tanh", rl.RBF(2)), policy=random_policy(mdp))),
        (mdp, rl.TD(rl.Polynomial(2), lam=0.5, policy=rl.SoftmaxPolicy(mdp, rl.Tabular()), behavior="uniform")),
        ("FrozenLake-v1", rl.LSTD(lam=0.5)),
        ("MountainCar-v0", rl.Sarsa(rl.Tiles(2, 2), lam=0.5, trace="true_online")),
        (mdp, rl.ExpectedSarsa(rl.FeatureTable(np.ones((6, 3, 2))))),
        ("Blackjack-v1", rl.QLearning(rl.Raw())),
        (mdp, rl.DQN(learning_starts=9, buffer_size=20, prioritized=True, num_envs=3)),
        ("Pendulum-v1", rl.ActorCritic(rl.Fourier(1), lam=0.5)),
        ("Pendulum-v1", rl.PPO(rl.MLP(2), num_envs=2, rollout_steps=9, epochs=1)),
    ]:
        yield type(algorithm).__name__, rl.Agent(env, algorithm, seed=0).train(steps=50)
    yield "SoftmaxPolicy", rl.SoftmaxPolicy(mdp, rl.MLP(2), seed=0)
    yield "GreedyPolicy", rl.GreedyPolicy("CartPole-v1", rl.MLP(2), epsilon=0.1, seed=0)
    yield "GaussianPolicy", rl.GaussianPolicy("Pendulum-v1", rl.MLP(2), seed=0)
    for kind in rl.ReplayBuffer, rl.PrioritizedReplayBuffer:
        buffer = kind("Blackjack-v1", 9, n_step=2, gamma=0.5, seed=0)
        buffer.extend(rl.rollout("Blackjack-v1", steps_per_env=12, seed=0))
        yield kind.__name__, buffer
    yield (
        "Study",
        rl.sweep("CartPole-v1", rl.Sarsa(), {"lam": [0, 0.5]}, seeds=2, episodes=3, points=2, measure=steps_of),
    )


def steps_of(agent):
    return agent.steps


def behaviour(saved):
    """Numbers that depend on all of an object's state."""
    if isinstance(saved, rl.Agent):
        parts = [*saved.train(steps=20).weights.values(), *vars(saved.history).values()]
    elif isinstance(saved, rl.ReplayBuffer):
        parts = saved.sample(30)[:-1]
    else:
        parts = saved._arrays().values() if isinstance(saved, rl.Study) else saved.weights.values()
    return np.concatenate([np.ravel(part) for part in parts])


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*/*.npz")), ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_saved_file_opens_and_goes_on_as_it_did(path):
    np.testing.assert_allclose(behaviour(rl.load(path)), np.load(path.with_suffix(".npy")), rtol=1e-4, atol=1e-6)


def test_the_current_format_has_a_file_of_each_kind():
    assert {path.stem for path in FOLDER.glob(f"{FORMAT}/*.npz")} == {name for name, _ in examples()}


if __name__ == "__main__":
    (folder := FOLDER / str(FORMAT)).mkdir(parents=True, exist_ok=True)
    for name, example in examples():
        example.save(folder / f"{name}.npz")
        np.save(folder / f"{name}.npy", behaviour(rl.load(folder / f"{name}.npz")))
