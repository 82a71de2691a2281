"""Times every contender of every row with pytest-benchmark. Nothing here fails for being slow."""

import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.rows import ROWS

ROUNDS = {"ready": 5, "slow": 1}


@pytest.mark.parametrize(
    ("row", "role"), [pytest.param(row, role, id=f"{row.name} - {role}") for row in ROWS for role in row.contenders]
)
def test_rate(benchmark, rates, pytestconfig, row, role):
    contender = row.contenders[role]
    python = pytestconfig.getoption("peers") if contender.call.startswith("peers.") else sys.executable
    command = [python, "-m", "benchmarks.worker", str(contender.cores), contender.call]
    units = []
    with subprocess.Popen(command, stdin=-1, stdout=-1, text=True, cwd=Path(__file__).parents[1]) as worker:
        greeting = worker.stdout.readline().strip()
        if greeting.startswith("needs"):
            pytest.skip(greeting)
        assert greeting in ROUNDS

        def one_round():
            print(file=worker.stdin, flush=True)
            units.append(float(worker.stdout.readline()))

        benchmark.group = row.name
        benchmark.pedantic(one_round, rounds=ROUNDS[greeting])
    best = max(done / seconds for done, seconds in zip(units, benchmark.stats.stats.data, strict=True))
    benchmark.extra_info["per_second"] = rates[row.name, role] = best
