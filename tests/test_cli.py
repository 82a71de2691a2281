import csv
import subprocess
import sys

import pytest

import rlfast as rl
from rlfast._parse import parse_setting
from rlfast.cli import main
from tests.helpers import assert_same_agent


def test_train_saves_and_plots_and_evaluate_reads(tmp_path, capsys):
    path, picture = tmp_path / "agent", tmp_path / "curve.PNG"
    flags = [
        "--steps",
        "20k",
        "--seed=3",
        "--model",
        "raw",
        "--learning_rate",
        "Decay(0.1, 0.01, 1e4)",
        "--baseline",
        "none",
    ]
    main(["train", "reinforce", "CartPole-v1", *flags, "--save", str(path), "--plot", str(picture)])
    settings = rl.Reinforce(rl.Raw(), learning_rate=rl.Decay(0.1, 0.01, 10_000), baseline=None)
    agent = rl.Agent("CartPole-v1", settings, seed=3).train(steps=20_000)
    assert_same_agent(rl.load(path), agent)
    assert picture.read_bytes().startswith(b"\x89PNG")
    assert f"{agent.steps:,} steps" in capsys.readouterr().out

    command = [sys.executable, "-m", "rlfast", "evaluate", path, "--episodes", "7", "--seed", "1"]
    mean = rl.evaluate("CartPole-v1", agent.policy, episodes=7, seed=1).returns.mean()
    assert f"mean return {mean:.6g} over 7" in subprocess.run(command, capture_output=True, text=True).stdout


@pytest.mark.parametrize(
    ("args", "settings"),
    [
        ("q-learning Taxi-v4 --behavior uniform --lam 0.5", rl.QLearning(behavior="uniform", lam=0.5)),
        ("sarsa MountainCar-v0 --model Tiles(4,low=-2) --epsilon 0", rl.Sarsa(rl.Tiles(4, low=-2), epsilon=0)),
        ("expected_sarsa CartPole-v1 --trace replacing", rl.ExpectedSarsa(trace="replacing")),
        ("lstd FrozenLake-v1 --ridge 1", rl.LSTD(ridge=1)),
        ("dqn CartPole-v1 --no-double --learning-starts 900", rl.DQN(double=False, learning_starts=900)),
        ("ppo Pendulum-v1 --critic raw --epochs 1", rl.PPO(critic=rl.Raw(), epochs=1)),
        ("actor-critic Blackjack-v1", rl.ActorCritic()),
        ("MonteCarlo FrozenLake-v1", rl.MonteCarlo()),
        ("td Pendulum-v1 --model fourier(2)", rl.TD(rl.Fourier(2))),
    ],
)
def test_every_algorithm_has_its_flags(args, settings, tmp_path):
    main(["train", *args.split(), "--steps", "999", "--seed", "0", "--save", str(tmp_path / "agent")])
    assert_same_agent(rl.load(tmp_path / "agent"), rl.Agent(args.split()[1], settings, seed=0).train(steps=999))


def test_sweep_prints_writes_and_plots_the_summary(tmp_path, capsys):
    grid = ["--grid", "lam=0,", "0.5", "--grid", "model=Tiles(2,", "tiles=3),raw"]
    files = ["--csv", str(tmp_path / "a.csv"), "--plot", str(tmp_path / "a.svg")]
    main(["sweep", "sarsa", "CartPole-v1", *grid, "--seeds", "3", "--episodes", "20", *files])
    study = rl.sweep(
        "CartPole-v1", rl.Sarsa(), {"lam": [0, 0.5], "model": [rl.Tiles(2, 3), rl.Raw()]}, seeds=3, episodes=20
    )
    assert capsys.readouterr().out.strip() == repr(study)
    rows = list(csv.DictReader((tmp_path / "a.csv").read_text().splitlines()))
    assert [float(row["mean"]) for row in rows] == study.summary()["mean"].tolist()
    assert "<svg" in (tmp_path / "a.svg").read_text()


@pytest.mark.parametrize(
    ("texts", "value"),
    [
        (["5000000", "5e6", "5_000_000", "5,000,000", "5M", " 5000k\n"], 5_000_000),
        (["raw", "Raw()", "rl.Raw()"], rl.Raw()),
        (["MLP((32,), 'tanh')", "mlp(32, tanh)", 'rlfast.MLP(hidden=[32], activation="Tanh")'], rl.MLP((32,), "tanh")),
        (["None", "none"], None),
        (["mean", "'mean'"], "mean"),
        (["-1e2"], -100),
    ],
)
def test_settings_as_people_type_them(texts, value):
    assert [parse_setting(text) for text in texts] == [value] * len(texts)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("", "usage"),
        ("train zarsa CartPole-v1", "Reinforce"),
        ("train reinforce CartPole-v9", "v1"),
        ("train sarsa Pendulum-v1", "Discrete"),
        ("train reinforce CartPole-v1 --steps many", "steps"),
        ("train reinforce CartPole-v1 --gamma 0,9", "gamma"),
        ("train reinforce CartPole-v1 --model exit(3)", "no model"),
        ("train reinforce CartPole-v1 --model MLP(", "cannot read"),
        ("train reinforce CartPole-v1 --steps 1e15 --save no/such/folder", "folder"),
        ("train reinforce CartPole-v1 --steps 1e15 --plot curve.doc", "formats"),
        ("evaluate no-such-file", "no-such-file"),
    ],
)
def test_mistakes_get_a_message_before_any_work(args, message, capsys):
    with pytest.raises(SystemExit) as stop:
        main(args.split())
    assert stop.value.code
    assert message in f"{stop.value.code}{capsys.readouterr().err}"
