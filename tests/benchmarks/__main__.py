"""Run benchmark suites: `python -m tests.benchmarks [SUITE ...] [--seed N]`."""

import argparse
import importlib
import os
import platform
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_info

SUITES = sorted(
    path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py")
)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)}; by default all")
parser.add_argument("--seed", type=int, default=0, help="draws other sizes; 0 keeps the usual ones")
options = parser.parse_args()

kernels = [f"{pool['internal_api']} {pool.get('architecture', '')}" for pool in threadpool_info()]
print(
    f"{os.cpu_count()} cores, Python {platform.python_version()}, NumPy {np.__version__}, {kernels}"
)
for suite in options.suites or SUITES:
    importlib.import_module(f"tests.benchmarks.bench_{suite}").main(options.seed)
