"""Installed outside the checkout, it trains. Run these with `pytest -m packaging`."""

import os
import subprocess
import sys

import pytest

from tests.helpers import ROOT

pytestmark = pytest.mark.packaging


# One level, lightly optimised, shows that the sources are complete in a fraction of the time.
QUICK = {"RLFAST_LEVELS": "baseline", "SKBUILD_CMAKE_BUILD_TYPE": "Quick", "CXXFLAGS": "-Og"}


def run(*command, cwd=ROOT):
    done = subprocess.run(command, cwd=cwd, env=os.environ | QUICK, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("source", ["wheel", "sdist", "git"])
def test_it_trains_once_installed(source, tmp_path):
    if source == "git":
        target = f"git+{ROOT.as_uri()}"
    else:
        run(sys.executable, "-m", "build", f"--{source}", "--outdir", tmp_path / "dist")
        (target,) = (tmp_path / "dist").iterdir()
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    run(tmp_path / "venv/bin/pip", "install", "--no-cache-dir", target, cwd=tmp_path)
    printed = run(tmp_path / "venv/bin/rlfast", "train", "reinforce", "CartPole-v1", "--seed", "0", cwd=tmp_path)
    assert float(printed.split("mean return")[1].split()[0]) >= 475
