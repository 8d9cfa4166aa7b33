"""`python -m tests.eval [TASK…]` measures what the loop is worth with the model in CYBERNETICS_MODEL."""

import argparse
import io
import json
import logging
import os
import sys
import tempfile
from contextlib import suppress

import django

from tests.eval.tasks import TASKS

SETTINGS = {"goalBudgetTokens": 300_000, "goalBudgetMinutes": 20, "outageMinutes": 1}


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.eval", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="TASK", help=f"any of {', '.join(TASKS)}; all by default")
    parser.add_argument("--repeat", type=int, default=1, metavar="N", help="try each task so many times")
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE", help="an organisation's setting")
    options = parser.parse_args()
    if unknown := set(options.names).difference(TASKS):
        parser.error(f"there is no task named {', '.join(sorted(unknown))}")
    settings = SETTINGS | {name: value_of(text) for name, _, text in (each.partition("=") for each in options.set)}
    sys.stdin = io.StringIO()  # so that nobody is asked for an approval
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(CYBERNETICS_HOME=home, DATABASE_URL="", REDIS_URL="")
        os.environ["DJANGO_SETTINGS_MODULE"] = "cybernetics.settings"
        django.setup()
        logging.disable(logging.INFO)
        return evaluate([TASKS[name] for name in options.names or TASKS] * options.repeat, settings)


def value_of(text):
    with suppress(ValueError):
        return json.loads(text)
    return text


def evaluate(tasks, settings):
    from cybernetics.errors import Refusal
    from tests.eval import trials

    done = []
    try:
        organisation = trials.prepare(settings)
        with suppress(KeyboardInterrupt):
            for task in tasks:
                done += (arms := trials.try_task(organisation, task))
                print(*map(trials.line, arms), sep="\n", flush=True)
    except Refusal as refusal:
        return str(refusal)
    print(f"\n{trials.summary(done)}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
