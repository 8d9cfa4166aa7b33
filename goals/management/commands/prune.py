from argparse import ArgumentParser
from collections import Counter
from datetime import timedelta
from typing import Any

from django.core.management.base import CommandError
from django.db import OperationalError
from django.utils import timezone

from cybernetics.access import TERMINAL
from cybernetics.errors import Invalid
from cybernetics.management.base import ProductCommand
from cybernetics.models import Board
from gate.snapshots import SnapshotError
from goals.actions.prune import prune_board

LONGEST_DAYS = 36_500


class Command(ProductCommand):
    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--days", type=int, required=True, metavar="N", help="keep all from the last N days")
        parser.add_argument("--dry-run", action="store_true", help="count, and delete nothing")

    def handle(self, *, days: int, dry_run: bool, **options: Any) -> None:
        if not 1 <= days <= LONGEST_DAYS:
            raise Invalid(f"--days must be from 1 to {LONGEST_DAYS}.")
        before, removed, failures = timezone.now() - timedelta(days=days), Counter[str](), []
        for board in Board.objects.all():
            try:
                removed += prune_board(board, before, actor=TERMINAL, dry_run=dry_run)
            except (SnapshotError, OSError, OperationalError) as error:
                failures.append(f"{board.pk}: {error}")
        counts = f"{removed['steps']:,} transcript steps, the files of {removed['rounds']:,} rounds"
        if dry_run:
            self.stdout.write(f"Would delete {counts}, and the snapshots that only those rounds need.")
        else:
            self.stdout.write(f"Deleted {counts}, and {removed['snapshotObjects']:,} snapshot objects.")
        if failures:
            raise CommandError("These boards were not wholly pruned:\n" + "\n".join(failures))
