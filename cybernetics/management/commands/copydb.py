from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import call_command
from django.db import connection

from cybernetics.errors import Conflict, Invalid
from cybernetics.jobs.worker import live_workers
from cybernetics.management.base import ProductCommand
from cybernetics.operations.database_copy import copy_from


class Command(ProductCommand):
    help = "Copy the embedded database into the empty PostgreSQL database at DATABASE_URL."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "source", nargs="?", type=Path, default=settings.EMBEDDED_DATABASE, help="default: %(default)s"
        )

    def handle(self, *, source: Path, **options: Any) -> None:
        if connection.vendor != "postgresql":
            raise Invalid("Set DATABASE_URL to the PostgreSQL database to copy into.")
        if workers := live_workers():
            raise Conflict(f"Stop the server first, or what it does next is lost. Still running: {', '.join(workers)}.")
        self.stdout.write(f"Copied {copy_from(source):,} rows. {source} is unchanged.")
        call_command("audit", "verify", stdout=self.stdout)
