"""Models pickle, so a sweep runs on all cores with joblib, and unchanged on a Dask cluster.

With --dask it runs on a local cluster too. For many machines, give Client their scheduler.
"""

import itertools
import sys

import numpy as np

import tinygrad_nn as tn
from tinygrad_nn import nn, optim

try:
    import joblib

    if "--dask" in sys.argv:
        from dask.distributed import Client
except ModuleNotFoundError as error:
    print(f"This example needs {error.name}: pip install joblib 'dask[distributed]'")
    sys.exit(77)


def trial(X, y, width, rate, epochs):
    tn.seed(0)  # each process has a generator of its own
    model = nn.MLP([2, width, 2], activation="tanh")
    optimizer = optim.Adam(model.parameters(), lr=rate)
    history = tn.fit(
        model, X, y, optimizer=optimizer, epochs=epochs, validation=0.25, progress=False
    )
    return history.val_loss[-1], width, rate, model


def sweep(X, y, epochs):
    grid = itertools.product([2, 16], [0.003, 0.1])
    return joblib.Parallel(n_jobs=2)(joblib.delayed(trial)(X, y, *each, epochs) for each in grid)


if __name__ == "__main__":
    X = np.random.default_rng(0).normal(size=(400, 2))
    y = (np.hypot(*X.T) > 1.2).astype(int)  # outside a circle, or inside
    epochs = 60 if "--quick" in sys.argv else 500

    results = sweep(X, y, epochs)
    for loss, width, rate, _ in results:
        print(f"width {width:>2}, rate {rate:<5}: validation loss {loss:.3f}")
    *_, best = min(results, key=lambda result: result[0])
    assert (best(X).argmax(axis=1).numpy() == y).mean() > 0.95

    if "--dask" in sys.argv:
        # One thread in each worker, because threads would share one random generator.
        cluster = Client(n_workers=2, threads_per_worker=1, dashboard_address=None)
        with cluster, joblib.parallel_config(backend="dask"):
            again = sweep(X, y, epochs)
        np.testing.assert_allclose([each[0] for each in again], [each[0] for each in results])
        print("The Dask cluster gave the same losses.")
