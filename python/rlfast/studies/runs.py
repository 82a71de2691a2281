"""Trains a stream of runs on this machine's cores, with only a few in memory at once."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlfast import _checks as check
from rlfast._native import core
from rlfast.agent import Agent
from rlfast.algorithms import Algorithm
from rlfast.envs.task import Task
from rlfast.models.base import BoundModel

_SLICE = 0.1  # seconds of native work between looks at the results
_KEPT_EPISODES = 10**7  # by a history
_RUNS_PER_THREAD, _BYTES_IN_FLIGHT = 32, 2**26


class Result(NamedTuple):
    """One run's part of a study."""

    returns: NDArray[np.float64]
    lengths: NDArray[np.float64]
    measured: NDArray[np.float64]
    diverged: NDArray[np.bool_]


class Place(NamedTuple):
    """Which run: indices into a plan's settings and seeds."""

    setting: int
    seed: int


@dataclass(frozen=True, eq=False)
class Plan:
    """All that decides a study's results."""

    task: Task
    settings: list[Algorithm]
    labels: list[str]
    seeds: list[int]
    unit: str
    budget: int
    points: int
    measure: Callable[[Agent], Any] | None

    @cached_property
    def marks(self) -> NDArray[np.int64]:
        """Evenly spaced counts, the last of which is the budget."""
        return np.array([-(-k * self.budget // self.points) for k in range(1, self.points + 1)])

    @property
    def width(self) -> int:
        """The length of a learning curve."""
        return self.points if self.unit == "steps" else self.budget

    def blank(self, *shape: int) -> Result:
        """For runs of which nothing is known."""
        curves = (np.full((*shape, n), np.nan) for n in (self.width, self.width, self.points if self.measure else 0))
        return Result(*curves, np.zeros(shape, bool))  # type: ignore[call-arg]


class _Run:
    """An agent on its way from mark to mark."""

    def __init__(self, plan: Plan, place: Place, bound: BoundModel, threads: int) -> None:
        self.plan, self.place, self.result = plan, place, plan.blank()
        self.agent = Agent._of(plan.task, plan.settings[place.setting], bound, plan.seeds[place.seed], threads)
        # With nothing to measure, and no episode that the history could forget, there is no need to pause.
        self._point = 0 if plan.measure or plan.budget > _KEPT_EPISODES else plan.points - 1
        self._totals, self._read = np.zeros((3, plan.points + 1)), 0

    def budget(self) -> core.Budget:
        mark = self.plan.marks.item(self._point)
        return (
            core.Budget(mark, check.LARGEST_COUNT, None)
            if self.plan.unit == "steps"
            else core.Budget(check.LARGEST_COUNT, mark, None)
        )

    def arrive(self, error: BaseException | None) -> bool:
        """Take in what the last native call did. Returns whether the run is over."""
        if error is None and not self.agent._run.reached(self.budget()):
            return False
        try:
            if error is not None:
                raise error
            if self.plan.measure:
                self.result.measured[self._point] = _number(self.plan.measure(self.agent))
        except core.DivergenceError:
            self.result.diverged[...] = True
        self._read_history()
        self._point += 1
        if over := bool(self.result.diverged or self._point == self.plan.points):
            self._finish()
        return over

    def _read_history(self) -> None:
        total = self.agent.episodes
        returns, lengths, ends = self.agent._run.history(total - self._read)
        first, self._read = total - len(returns), total
        if self.plan.unit == "episodes":
            for curve, values in (self.result.returns, returns), (self.result.lengths, lengths):
                curve[first:total] = values[: len(curve[first:total])]
            return
        points = self.plan.marks.searchsorted(ends)
        self._totals += [np.bincount(points, terms, self.plan.points + 1) for terms in (returns, lengths, None)]

    def _finish(self) -> None:
        if self.plan.unit == "episodes":
            return
        known = self.plan.marks.searchsorted(self.agent.steps, "right") if self.result.diverged else self.plan.points
        counts = self._totals[2, :known]
        latest = np.maximum.accumulate(np.where(counts > 0, np.arange(known), 0))  # the last point with an episode
        for curve, totals in zip(self.result[:2], self._totals, strict=False):
            np.divide(totals[latest], counts[latest], out=curve[:known], where=counts[latest] > 0)


def _number(value: object) -> float:
    array = check.numbers("the result of measure", value)
    if array.size != 1:
        raise ValueError(f"measure must return one number, not an array of shape {array.shape}")
    return float(array.item())


def train(plan: Plan, places: Iterable[Place], threads: int) -> Iterator[tuple[Place, Result]]:
    """Yield each run as it finishes. An exception names its run, and comes after the others that have finished."""
    waiting, active, bounds = iter(places), list[_Run](), dict[int, BoundModel]()
    interpreted = plan.task.dynamics().interpreted or any(setting._calls_python() for setting in plan.settings)
    threads = 1 if interpreted else threads
    while True:
        size = sum(run.agent._algorithm._footprint(run.agent._bound) for run in active)
        while len(active) < threads or (
            len(active) < _RUNS_PER_THREAD * threads and size < _BYTES_IN_FLIGHT and not interpreted
        ):
            if (place := next(waiting, None)) is None:
                break
            setting = plan.settings[place.setting]
            if place.setting not in bounds:
                bounds = {place.setting: setting._bind(plan.task.spaces)}
            try:
                active.append(_Run(plan, place, bounds[place.setting], threads))
            except Exception as error:
                raise _named(error, plan, place) from error.__cause__
            size += setting._footprint(bounds[place.setting])
        if not active:
            return
        errors = core.advance_all([run.agent._run for run in active], [run.budget() for run in active], _SLICE, threads)
        failures, going_on = [], []
        for run, raised in zip(active, errors, strict=True):
            try:
                over = run.arrive(raised)
            except Exception as error:
                failures.append(_named(error, plan, run.place))
                continue
            if over:
                yield run.place, run.result
            else:
                going_on.append(run)
        if failures:
            raise failures[0]
        active = going_on


def _named(error: Exception, plan: Plan, place: Place) -> Exception:
    where = f"in the run of {plan.labels[place.setting]}, seed {plan.seeds[place.seed]}"
    has_message = len(error.args) == 1 and isinstance(error.args[0], str)
    error.args = (f"{error.args[0]} ({where})",) if has_message else (*error.args, where)
    return error


def all_places(plan: Plan) -> Iterator[Place]:
    """Setting by setting."""
    return itertools.starmap(Place, itertools.product(range(len(plan.settings)), range(len(plan.seeds))))
