"""Trains runs through a `concurrent.futures.Executor`, which does all the scheduling."""

import pickle
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, as_completed

import cloudpickle

from rlfast.studies.runs import Place, Plan, Result, train

# Enough chunks to balance the workers, each long enough to hide the scheduler.
_FEWEST_CHUNKS, _LARGEST_CHUNK = 48, 64


def _train_chunk(
    payload: bytes, places: Sequence[Place], threads: int
) -> tuple[list[tuple[Place, Result]], Exception | None]:
    finished: list[tuple[Place, Result]] = []
    try:
        for result in train(pickle.loads(payload), places, threads):
            finished.append(result)
    except Exception as error:
        return finished, error
    return finished, None


def train_on(executor: Executor, plan: Plan, places: Sequence[Place], threads: int) -> Iterator[tuple[Place, Result]]:
    """Yield each run as its chunk comes back. Chunks that have not started are cancelled if this stops early."""
    payload, size = cloudpickle.dumps(plan), min(max(len(places) // _FEWEST_CHUNKS, 1), _LARGEST_CHUNK)
    pending = {
        executor.submit(_train_chunk, payload, places[i : i + size], threads) for i in range(0, len(places), size)
    }
    try:
        for future in as_completed(pending):
            pending.remove(future)
            finished, error = future.result()
            yield from finished
            if error is not None:
                for other in [other for other in pending if other.done() and not other.exception()]:
                    yield from other.result()[0]
                raise error
    finally:
        for future in pending:
            future.cancel()
