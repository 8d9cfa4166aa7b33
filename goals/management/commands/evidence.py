"""`cybernetics.cli` runs this without the settings, so it must import no model."""

import json
import tempfile
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandError

from cybernetics import envelopes
from cybernetics.cli import COMMANDS
from cybernetics.errors import Invalid
from gate.proof.results import Part
from gate.snapshots import SnapshotError, Store
from gate.snapshots.values import printable

LARGEST_FILE = 64 * 2**20


class Command(BaseCommand):
    help = COMMANDS["evidence"]
    requires_system_checks = []
    suppressed_base_arguments = {"--version", "--verbosity", "--settings", "--pythonpath", "--force-color"}

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("action", choices=["verify"])
        parser.add_argument("file", type=Path, metavar="FILE")
        parser.add_argument("--key", type=Path, required=True, metavar="PEM", help="the file with the public key")
        parser.add_argument("--workspace", type=Path, metavar="DIR", help="must hold just the files that were measured")

    def handle(self, *, file: Path, key: Path, workspace: Path | None, **options: Any) -> None:
        try:
            statement = json.loads(envelopes.verified(_read(file), envelopes.read_public_key(_read(key))))
            if not isinstance(statement, dict) or statement.get("predicateType") != envelopes.EVIDENCE_TYPE:
                raise Invalid("The signature holds, but this is not evidence that this version can read.")
            goal, tree = statement["predicate"], statement["subject"][0]["digest"]["gitTree"]
            if workspace:
                _require_tree(workspace, tree, goal, beside=[file, key])
        except (Invalid, SnapshotError, OSError, json.JSONDecodeError) as error:
            raise CommandError(f"{printable(str(file))} is not verified. {error}") from None
        confirmed = f"confirmed by {goal['confirmed']['by']}" if goal["confirmed"] else "not confirmed"
        if goal["confirmed"] and goal["confirmed"].get("standingDecision"):
            confirmed += "'s standing decision"
        exam = goal["proof"].get("exam", {}).get("outcome", "none")
        lines = [
            f"Verified: “{_plain(goal['title'])}” ({goal['goalId']}) was met, and {confirmed}.",
            *_map(goal["proof"]),
            f"Proof: {goal['proof']['level']}. {' '.join(goal['proof']['reasons'])}",
            *([] if exam == "none" else [f"Exam: {_plain(exam)}."]),
            f"Tree: {tree}. {'The workspace matches it.' if workspace else 'No workspace was compared with it.'}",
        ]
        self.stdout.write("\n".join(lines))


def _map(proof: dict[str, Any]) -> list[str]:
    """Returns the map's sentence and the places to read. Evidence holds no code, and some holds no map."""
    parts = [Part.model_validate(part) for part in proof.get("parts", ())]
    places = [f"  {_plain(part.path)}:{part.start}-{part.end} ({part.state})" for part in parts if part.is_to_read]
    return [proof["summary"], *places] if proof.get("summary") else []


def _plain(text: str) -> str:
    return "".join(filter(str.isprintable, text))


def _read(path: Path) -> bytes:
    with path.open("rb") as file:
        content = file.read(LARGEST_FILE + 1)
    if len(content) > LARGEST_FILE:
        raise Invalid(f"{path} is larger than the limit of {LARGEST_FILE // 2**20} MiB.")
    return content


def _require_tree(folder: Path, tree: str, goal: dict[str, Any], *, beside: list[Path]) -> None:
    """The files `beside` may have been saved in the folder afterwards."""
    if not folder.is_dir():
        raise Invalid(f"{folder} is not a folder.")
    scanned, found = goal["workspace"], set()
    excluded, attached = [folder / path for path in scanned["exclude"]], folder if scanned["attached"] else None
    with tempfile.TemporaryDirectory() as scratch:
        for count in range(len(beside) + 1):
            store = Store(Path(scratch), exclude=excluded + beside[:count], attached=attached)
            found.add(store.snapshot(folder, include=scanned["include"]).tree)
            if tree in found:
                return
    if goal["baseline"] and goal["baseline"]["gitTree"] in found:
        cause = "It holds the files as they were before the work. Confirm the goal, or check out its branch."
    elif goal["confirmed"] and goal["confirmed"]["gitTree"] in found:
        cause = "It holds the files that were confirmed, which include other changes made after the measurement."
    else:
        cause = f"A file was changed, added or removed. If the work was committed, `git diff --stat {tree}` says which."
    raise Invalid(f"The signature holds, but the workspace does not match. {cause}")
