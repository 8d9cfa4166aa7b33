"""Gives a benchmark a scratch installation. Each is a module whose `measure(installation)` yields figures."""

import os
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path

import django
from django.core.management import call_command

from tests.bench.endpoint import Endpoint
from tests.support.installation import Installation
from tests.support.services import Postgres, Redis

BENCHMARKS = {
    "round": False,
    "crowd": True,
    "approvals": True,
    "sockets": True,
    "pages": False,
    "audit": False,
    "storage": False,
    "requests": False,
    "repositories": False,
    "proof": False,
    "prove": False,
    "copies": False,
    "set_ups": False,
    "gateway": False,
    "backlog": False,
}
"""Whether each needs PostgreSQL and Redis."""


def run(name, folder, production, **sizes):
    """Whether all of its targets were met. This process's Django uses the installation's database too."""
    with ExitStack() as stack:
        urls = [stack.enter_context(service()).url for service in (Postgres, Redis)] if production else ["", ""]
        os.environ.update(TEST_DATABASE_URL=urls[0], TEST_REDIS_URL=urls[1], DATABASE_URL="", REDIS_URL="")
        installation = stack.enter_context(Installation(Path(folder), stack.enter_context(Endpoint())))
        os.environ.update(installation.variables, DJANGO_SETTINGS_MODULE="cybernetics.settings")
        os.environ["PGAPPNAME"] = "bench"  # tells this process's connections from those that it counts
        django.setup()
        if not production:
            call_command("migrate", verbosity=0)
        met = True
        for figure in import_module(f"tests.bench.{name}").measure(installation, **sizes):
            print(figure, flush=True)
            met &= figure.met
        return met
