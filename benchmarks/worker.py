"""Runs one contender in a process of its own: `python -m benchmarks.worker CORES MODULE:CALL`.

The call returns a function that does some work and returns how many units it did. After warming up, the worker answers
each line on its input by working for a while and printing the number of units.
"""

import importlib
import os
import sys
import time

WINDOW = 0.25  # seconds


def main(cores, contender):
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(cores)])
    for library in ("OMP", "OPENBLAS", "MKL", "NUMBA"):
        os.environ[f"{library}_NUM_THREADS"] = cores
    os.environ["JAX_PLATFORMS"] = "cpu"
    answers, sys.stdout = sys.stdout, sys.stderr
    module, _, call = contender.partition(":")
    try:
        work = eval(call, vars(importlib.import_module(f"benchmarks.{module}")))
    except ModuleNotFoundError as error:
        print(f"needs {error.name}", file=answers, flush=True)
        return
    start = time.perf_counter()
    work()
    is_slow = time.perf_counter() - start > 1 and module.startswith("cases")  # a peer's first call compiles
    if not is_slow:
        work()
    print("slow" if is_slow else "ready", file=answers, flush=True)
    for _ in sys.stdin:
        units, start = 0, time.perf_counter()
        while time.perf_counter() - start < WINDOW:
            units += work()
        print(units, file=answers, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
