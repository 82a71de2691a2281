import atexit

import rlfast as rl
from benchmarks.cases.linear import CASES


def sweep(seeds, steps, **kwargs):
    return lambda: rl.sweep(*CASES["sarsa_tiles"][:2], seeds=seeds, steps=steps, **kwargs) and seeds * steps


def on_dask(seeds, steps):
    from distributed import Client

    client = Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    atexit.register(client.close)
    return sweep(seeds, steps, executor=client.get_executor())
