from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand, CommandError, CommandParser

from cybernetics import disk, home
from cybernetics.cli import COMMANDS
from cybernetics.errors import Refusal
from cybernetics.jobs.connections import connection_problem

WRONG_CALL = 2


class ProductCommand(BaseCommand):
    """Prepares the embedded database on first use, and shows a refusal as a plain error."""

    requires_system_checks = []
    suppressed_base_arguments = {"--version", "--verbosity", "--settings", "--pythonpath", "--force-color"}

    def create_parser(self, prog_name: str, subcommand: str, **options: Any) -> CommandParser:
        self.help = self.help or COMMANDS[self.__module__.rpartition(".")[2]]
        return super().create_parser(prog_name, subcommand, **options)

    def execute(self, *args: Any, **options: Any) -> Any:
        self.prepare()
        try:
            return super().execute(*args, **options)
        except Refusal as refusal:
            raise CommandError(str(refusal), returncode=WRONG_CALL) from None

    def prepare(self) -> None:
        disk.spend_reserve()
        if not settings.DATABASE_URL:
            home.migrate()
        elif problem := connection_problem():
            raise CommandError(problem, returncode=WRONG_CALL)
        elif home.needs_migration():
            # Other processes may be running the old code against this database, so the operator picks the moment.
            raise CommandError("The database is not up to date. Run `cybernetics migrate`.", returncode=WRONG_CALL)
