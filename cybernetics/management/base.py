from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand, CommandError

from cybernetics import home
from cybernetics.errors import Refusal
from cybernetics.jobs.connections import connection_problem

WRONG_CALL = 2


class ProductCommand(BaseCommand):
    """Prepares the embedded database on first use, and shows a refusal as a plain error."""

    requires_system_checks = []
    suppressed_base_arguments = {"--version", "--verbosity", "--settings", "--pythonpath", "--force-color"}

    def execute(self, *args: Any, **options: Any) -> Any:
        self.prepare()
        try:
            return super().execute(*args, **options)
        except Refusal as refusal:
            raise CommandError(str(refusal), returncode=WRONG_CALL) from None

    def prepare(self) -> None:
        if not settings.DATABASE_URL:
            home.migrate()
        elif problem := connection_problem():
            raise CommandError(problem, returncode=WRONG_CALL)
        elif home.needs_migration():
            # Other processes may be running the old code against this database, so the operator picks the moment.
            raise CommandError("The database is not up to date. Run `cybernetics migrate`.", returncode=WRONG_CALL)
