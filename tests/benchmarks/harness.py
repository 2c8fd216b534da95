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
from contextlib import ExitStack, contextmanager

ROUNDS = 3
TURNS = 7  # in each round


def around(seed, *sizes):
    """Draw sizes within 15% of the given ones, so that nothing is tuned to one shape."""
    rng = random.Random(seed)
    return [max(1, round(size * rng.uniform(0.85, 1.15))) if seed else size for size in sizes]


def median_seconds(call, budget=0.5, at_least=3):
    """Warm up, then take the median over batches of calls."""
    call()
    calls, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < budget / 4:
        call()
        calls += 1
    batch = max(1, int(calls / elapsed * budget / 15))
    times = []
    while len(times) < at_least or sum(times) * batch < budget:
        start = time.perf_counter()
        for _ in range(batch):
            call()
        times.append((time.perf_counter() - start) / batch)
    return statistics.median(times)


def compare(contenders, *arguments, rounds=ROUNDS):
    """Give each contender's median seconds. They take short turns, so that drift hits all alike."""
    with ExitStack() as stack:
        workers = [stack.enter_context(_worker(each, arguments)) for each in contenders]
        turns, deadline = [], time.perf_counter() + 8 * rounds
        while len(turns) < TURNS * rounds and (not turns or time.perf_counter() < deadline):
            turns.append([take_turn() for take_turn in workers])
    return [
        None if None in times else statistics.median(times) for times in zip(*turns, strict=True)
    ]


@contextmanager
def _worker(contender, arguments):
    command = [sys.executable, "-m", __spec__.name, contender.__module__, contender.__name__]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, json.dumps(arguments)], **pipes) as process:

        def take_turn():
            time.sleep(0.05)  # until the thread pool of the one before has gone to sleep
            print(file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        take_turn()  # it warms up
        yield take_turn
    assert process.returncode == 0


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


def _serve(module, name, arguments):
    """Time one turn for each line of input."""
    try:
        call = getattr(importlib.import_module(module), name)(*json.loads(arguments))
    except ModuleNotFoundError as error:
        if error.name not in ("torch", "jax", "mygrad", "micrograd", "autograd", "numba"):
            raise
        call = None
    # A training step has `.learns` set and returns its loss, which must fall.
    first = float(call()) if getattr(call, "learns", False) else None
    for _ in sys.stdin:
        print(json.dumps(call and median_seconds(call, budget=0.06, at_least=1)), flush=True)
    assert first is None or float(call()) < first, f"{name} did not learn"


if __name__ == "__main__":
    _serve(*sys.argv[1:])
