"""`python -m tests.bench [NAME…]` measures each target and prints it as met or MISSED. It exits 1 on a miss."""

import argparse
import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from tests.bench.stage import BENCHMARKS, run


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(BENCHMARKS)}; all by default")
    parser.add_argument("--production", action="store_true", help="use PostgreSQL and Redis for `pages` and `audit`")
    parser.add_argument("--goals", type=int, default=30, help="how many goals `backlog` starts")
    parser.add_argument("--seconds", type=float, default=3, help="the processor time of the suite in `backlog`")
    options = parser.parse_args()
    if unknown := set(options.names).difference(BENCHMARKS):
        parser.error(f"there is no benchmark named {', '.join(sorted(unknown))}")
    # Removing the files can take minutes, so it comes after all figures.
    with tempfile.TemporaryDirectory() as scratch:
        return measure(options, scratch)


def measure(options, scratch):
    """Whether any target was missed."""
    outcomes = {}
    for name in options.names or BENCHMARKS:
        production = BENCHMARKS[name] or (options.production and name in ("pages", "audit"))
        print(f"\n{name} ({'PostgreSQL and Redis' if production else 'embedded'}; load {os.getloadavg()[0]:.1f})")
        sys.stdout.flush()
        sizes = {"goals": options.goals, "seconds": options.seconds} if name == "backlog" else {}
        # A process each, since Django's settings are read once.
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            folder = tempfile.mkdtemp(dir=scratch)
            outcomes[name] = process.submit(run, name, folder, production, **sizes).result()
    missed = [name for name, met in outcomes.items() if not met]
    print(f"\nMISSED: {', '.join(missed)}" if missed else "\nEvery target is met.", flush=True)
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
