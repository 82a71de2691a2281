"""The public face of a finite MDP."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, RecordEpisodeStatistics, TimeLimit
from numpy.typing import ArrayLike, NDArray

from rlfast.finite import outcomes
from rlfast.finite.table import FiniteTask, Table

_HARMLESS_WRAPPERS = OrderEnforcing, PassiveEnvChecker, RecordEpisodeStatistics, TimeLimit


class FiniteMDP:
    """A problem that can be both simulated and solved. The observation is the state's index.

    `transitions` is `[S, A, S]`, or SciPy sparse `[S * A, S]`. `rewards` is `[S, A]`, or shaped like `transitions`.
    `start` is a state or a distribution, by default uniform over the states that are not terminal. `terminal` is a list
    of states or a boolean mask. `allowed` is a boolean `[S, A]`. Where `coordinates`, `[S, k]`, are given, every model
    but `Tabular` and `FeatureTable` sees them in place of the index.
    """

    def __init__(
        self,
        transitions: Any,
        rewards: Any,
        *,
        start: ArrayLike | None = None,
        terminal: ArrayLike | None = None,
        allowed: ArrayLike | None = None,
        coordinates: ArrayLike | None = None,
        max_episode_steps: int | None = None,
    ) -> None:
        table = outcomes.from_matrices(transitions, rewards).to_table(start, terminal, allowed, coordinates)
        self._adopt(table, max_episode_steps)

    def _adopt(self, table: Table, max_episode_steps: int | None) -> "FiniteMDP":
        self._task = FiniteTask(type(self).__name__, -1 if max_episode_steps is None else max_episode_steps, table)
        return self

    @staticmethod
    def _of(table: Table, max_episode_steps: int | None = None) -> "FiniteMDP":
        return FiniteMDP.__new__(FiniteMDP)._adopt(table, max_episode_steps)

    @staticmethod
    def from_outcomes(
        table: Any,
        *,
        start: ArrayLike | None = None,
        terminal: ArrayLike | None = None,
        allowed: ArrayLike | None = None,
        coordinates: ArrayLike | None = None,
        max_episode_steps: int | None = None,
    ) -> "FiniteMDP":
        """From `table[s][a] = [(probability, next_state, reward, terminated), ...]`, in lists or dicts.

        A state whose every outcome ends the episode on the spot, with no reward, counts as terminal.
        """
        listed = outcomes.from_lists(table)
        if terminal is None:
            states = listed.rows // listed.num_actions
            moves = ~listed.ends | (listed.successors != states) | (listed.rewards != 0)
            terminal = np.setdiff1d(states, states[moves])
        return FiniteMDP._of(listed.to_table(start, terminal, allowed, coordinates), max_episode_steps)

    @staticmethod
    def from_gymnasium(id_or_env: str | gymnasium.Env[Any, Any], **env_kwargs: Any) -> "FiniteMDP":
        """From a toy-text environment's table `P`, with its start distribution and its time limit."""
        if env_kwargs and not isinstance(id_or_env, str):
            raise TypeError("keyword arguments need an id, since the environment given is already made")
        env: Any = gymnasium.make(id_or_env, **env_kwargs) if isinstance(id_or_env, str) else id_or_env
        limits = []
        while isinstance(env, gymnasium.Wrapper):
            if not isinstance(env, _HARMLESS_WRAPPERS):
                raise ValueError(f"the table would leave out {type(env).__name__}: pass env.unwrapped if that is meant")
            limits += [env._max_episode_steps] if isinstance(env, TimeLimit) else []
            env = env.env
        return FiniteMDP._of(outcomes.table_from_environment(env), min(limits, default=None))

    @property
    def num_states(self) -> int:
        """S."""
        return self._task.table.num_states

    @property
    def num_actions(self) -> int:
        """A."""
        return self._task.table.num_actions

    @property
    def start(self) -> NDArray[np.float64]:
        """The start distribution, `[S]`, read-only."""
        return self._task.table.start

    @property
    def allowed(self) -> NDArray[np.bool_]:
        """The actions that each state allows, `[S, A]`. A terminal state allows all."""
        return self._task.table.allowed

    @property
    def coordinates(self) -> NDArray[np.float64] | None:
        """What models see of each state, `[S, k]`, read-only."""
        return self._task.table.coordinates

    @property
    def max_episode_steps(self) -> int | None:
        """The time limit."""
        return None if self._task.max_episode_steps == -1 else self._task.max_episode_steps

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.num_states:,} states, {self.num_actions:,} actions>"
