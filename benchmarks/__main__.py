"""Run the suites and print their rows as Markdown tables."""

import argparse
import pkgutil
from importlib import import_module
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks import suites
from benchmarks.harness import HEADER

names = [module.name for module in pkgutil.iter_modules(suites.__path__)]
parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("suites", nargs="*", help=f"any of {', '.join(names)}; by default, all")
parser.add_argument("--data", type=Path, help="the folder of real data; without it, none is used")
parser.add_argument("--threads", type=int, help="limit every library to this many threads")
arguments = parser.parse_args()
if unknown := set(arguments.suites) - set(names):
    parser.error(f"there is no suite named {', '.join(sorted(unknown))}")

for name in arguments.suites or names:
    # Imported first, because the limit reaches only libraries that are already loaded.
    suite = import_module(f"benchmarks.suites.{name}")
    print(f"\n## {name}\n\n{HEADER}")
    with threadpool_limits(arguments.threads):
        for row in suite.run(arguments.data):
            print(row, flush=True)
