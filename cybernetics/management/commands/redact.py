import getpass
import json
import sys
from argparse import ArgumentParser
from typing import Any

from cybernetics.access import TERMINAL, get_organisation
from cybernetics.actions.redaction import LONGEST, OUT_OF_REACH, redact
from cybernetics.errors import Invalid
from cybernetics.management.base import ProductCommand


class Command(ProductCommand):
    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--org", required=True, metavar="SLUG")
        parser.add_argument("--dry-run", action="store_true", help="say where it is, and change nothing")

    def handle(self, *, org: str, dry_run: bool, **options: Any) -> None:
        organisation = get_organisation(TERMINAL, org)
        secret = getpass.getpass("Secret: ") if sys.stdin.isatty() else _piped_text()
        result = redact(organisation, secret, actor=TERMINAL, dry_run=dry_run)
        for place, rows in result.replaced.items():
            self.stdout.write(f"{'Would replace' if dry_run else 'Replaced'} in {place}: {rows}")
        for place, rows in result.left.items():
            self.stdout.write(f"Cannot be replaced in {place}: {rows}")
        if not (result.replaced or result.left):
            self.stdout.write("It is not in this organisation's records.")
        self.stdout.write("\nRevoke the secret where it was issued. Redaction does not reach:")
        for place in map(str, OUT_OF_REACH):
            self.stdout.write(f"- {place}")


def _piped_text() -> str:
    """Reads standard input as UTF-8, or as the UTF-16 that PowerShell writes."""
    data = sys.stdin.buffer.read(8 * LONGEST)
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeError:
        raise Invalid("The secret must be in UTF-8 or UTF-16.") from None
