"""Time a workload for each contender in a process of its own, and print a Markdown table.

A suite is a module in this folder with a `main(seed)`. A contender is a top-level function
that takes the workload's sizes and returns the function to time.
"""

import importlib
import json
import random
import statistics
import subprocess
import sys
import time

ROUNDS = 3


def around(seed, *sizes):
    """Draw sizes within 15% of the given ones, so that nothing is tuned to one shape."""
    rng = random.Random(seed)
    return [max(1, round(size * rng.uniform(0.85, 1.15))) if seed else size for size in sizes]


def median_seconds(call, budget=0.5):
    """Warm up, then take the median over batches of calls."""
    call()
    calls, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < budget / 4:
        call()
        calls += 1
    batch = max(1, int(calls / elapsed * budget / 15))
    times = []
    while len(times) < 3 or sum(times) * batch < budget:
        start = time.perf_counter()
        for _ in range(batch):
            call()
        times.append((time.perf_counter() - start) / batch)
    return statistics.median(times)


def compare(contenders, *arguments, rounds=ROUNDS):
    """Give each contender's median seconds. They take turns, so that drift hits all alike."""
    runs = [[_in_process(each, arguments) for each in contenders] for _ in range(rounds)]
    return [
        None if None in times else statistics.median(times) for times in zip(*runs, strict=True)
    ]


def _in_process(contender, arguments):
    command = [sys.executable, "-m", __spec__.name, contender.__module__, contender.__name__]
    done = subprocess.run([*command, json.dumps(arguments)], stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def show(seconds):
    if seconds is None:
        return "not installed"
    scale, unit = (1e6, "µs") if seconds < 2e-3 else (1e3, "ms") if seconds < 2 else (1, "s")
    return f"{seconds * scale:,.{1 if seconds * scale < 100 else 0}f} {unit}"


def ratio(theirs, ours):
    return "" if None in (theirs, ours) else f"{theirs / ours:.2f}×"


def header(*columns):
    print()
    row(*columns)
    print("|" + "---|" * len(columns))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def _measure(module, name, arguments):
    try:
        call = getattr(importlib.import_module(module), name)(*json.loads(arguments))
    except ModuleNotFoundError as error:
        if error.name not in ("torch", "jax", "mygrad", "micrograd", "autograd", "numba"):
            raise
        return None
    # A training step has `.learns` set and returns its loss, which must fall.
    first = float(call()) if getattr(call, "learns", False) else None
    seconds = median_seconds(call)
    assert first is None or float(call()) < first, f"{name} did not learn"
    return seconds


if __name__ == "__main__":
    print(json.dumps(_measure(*sys.argv[1:])))
