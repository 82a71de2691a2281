"""Prints the table of rates, ratios and targets, in Markdown."""

import os
import sys

import pytest

from benchmarks.rows import ROLES, ROWS

RATES = {}


def pytest_addoption(parser):
    parser.addoption(
        "--peers", default=sys.executable, type=os.path.abspath, help="a Python that has peers/requirements.txt"
    )


@pytest.fixture
def rates():
    return RATES


def figure(rate, unit):
    if unit == "s":
        return f"{1 / rate:.3g} s"
    if unit == "µs":
        return f"{1e6 / rate:.3g} µs" if rate > 1001 else f"{1e3 / rate:.3g} ms"
    size, suffix = (1e6, "M") if rate >= 999_500 else (1e3, "k") if rate >= 999.5 else (1, "")
    return f"{rate / size:.3g}{suffix}"


def times(ratio):
    return f"{ratio:,.0f}x" if ratio >= 100 else f"{ratio:.3g}x"


def cells(row):
    own, peer, *baselines, limit = (RATES.get((row.name, role)) for role in ROLES)
    verdict = "" if not peer else " met" if own / peer >= row.target else " **missed**"
    return [
        row.name,
        figure(own, row.unit),
        f"{row.peer.label} {figure(peer, row.unit) if peer else 'not run'}",
        times(own / peer) if peer else "",
        f"{row.target:.2g}x{verdict}",
        "; ".join(f"{figure(rate, row.unit)} ({times(own / rate)})" for rate in baselines if rate),
        figure(limit, row.unit) if limit else "",
    ]


def pytest_terminal_summary(terminalreporter):
    lines = [["Work", "rlfast", "Yardstick", "Ratio", "Target", "Baseline", "Limit"], ["---"] * 7]
    lines += [cells(row) for row in ROWS if (row.name, "rlfast") in RATES]
    terminalreporter.write_line("")
    for line in lines:
        terminalreporter.write_line(f"| {' | '.join(line)} |")
