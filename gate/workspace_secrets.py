"""The secrets in a workspace's own files: finding those in `.env` files, and noticing when work overwrote one."""

import os
import re
import stat
import tempfile
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from urllib.parse import unquote

from cybernetics.masking import MASK, SHORTEST_DECLARED, SHORTEST_SECRET, Masker
from gate.git import running
from gate.snapshots import Edit, Version
from gate.tools.disk import read_inside
from gate.tools.walk import NOISE

DEEPEST = 4
MOST_FOLDERS = 2000
LARGEST_FILE = 1 << 20

DOTENV = re.compile(r"\.env([._-].*|rc(\..*)?)?|.*\.env|\.dev\.vars(\..*)?")
ALWAYS_PRIVATE = (".env", ".env.local", ".envrc", ".dev.vars")
"""These count even where nothing ignores them, as in a folder that is no repository."""
ASSIGNMENT = re.compile(
    r"""^[ \t]* (?:export[ \t]+)? (?P<name>[\w.-]+) [ \t]*[=:][ \t]*
        (?: "(?P<double>(?:\\.|[^"\\])*)" | '(?P<single>[^']*)' | `(?P<back>[^`]*)` | (?P<bare>[^\n]*) )""",
    re.VERBOSE | re.MULTILINE | re.DOTALL,
)
SECRET_NAME = re.compile(
    r"SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL|(KEY|TOKEN)S?(?![A-Z])"
    r"|(?<![A-Z])(PASS|PWD|PW|PAT|AUTH|AUTHORIZATION|SALT|PRIVATE|DSN)(?![A-Z])"
)
# Such a name says where a secret is, or how it is used.
ABOUT_A_SECRET = re.compile(
    r"_(URL|URI|ENDPOINT|HOST|DOMAIN|PATH|FILE|DIR|NAME|USER|USERNAME|HEADER|TYPE|PROVIDER|ALGORITHM|PREFIX|TTL)$"
)
PASSWORD_IN_URL = re.compile(r"://[^\s/:@]*:([^\s/]+)@")


def dotenv_secrets(workspace: Path) -> set[str]:
    """The secret-looking values in the workspace's private `.env` files. Others, such as `.env.test`, are code."""
    paths = tuple(sorted(_dotenv_files(workspace)))
    if not paths:
        return set()
    folders = sorted({folder for path in paths for folder in path.parents})
    rule_files = [Path(".git/info/exclude"), *(folder / ".gitignore" for folder in folders)]
    rules = tuple((path, read_inside(workspace, path, LARGEST_FILE)) for path in rule_files)
    with suppress(running.GitError, OSError):  # masking too much is the safe side
        paths = (*_ignored(paths, rules), *(path for path in paths if path.name in ALWAYS_PRIVATE))
    texts = (read_inside(workspace, path, LARGEST_FILE).decode("utf-8-sig", errors="replace") for path in paths)
    return {secret for text in texts for secret in secrets_in(text)}


def secrets_in(text: str) -> set[str]:
    """The values of secret-looking names in the text of a `.env` file, and the passwords in its URLs."""
    found = set()
    for match in ASSIGNMENT.finditer(text.replace("\r\n", "\n")):
        name, quoted = match["name"].upper(), match["double"] or match["single"] or match["back"]
        value = quoted or re.split(r"(?:^|\s)#", match["bare"] or "")[0].strip()
        if SECRET_NAME.search(name) and not ABOUT_A_SECRET.search(name):
            found |= {value, value.replace("\\n", "\n").replace('\\"', '"')}
    for password in PASSWORD_IN_URL.findall(text):
        found |= {password, unquote(password)}
    return set(filter(_can_be_masked, found))


def masked_over(edits: list[Edit], masker: Masker) -> list[str]:
    """The paths in which the mask now stands where a secret was, also if the file was moved."""
    # Added and deleted files are compared as one, since a file that was moved is both.
    modified = [[edit] for edit in edits if edit.before and edit.after]
    moved = [edit for edit in edits if not (edit.before and edit.after)]
    spoiled = []
    for group in (*modified, moved):
        masked = [edit.path for edit in group if MASK.encode() in _content(edit.after)]
        if masked and _lost_a_secret(group, masker):
            spoiled += masked
    return spoiled


def _lost_a_secret(edits: list[Edit], masker: Masker) -> bool:
    """Whether these files now hold some secret less often, and the mask more often."""
    growth: Counter[str] = Counter()
    for edit in edits:
        before, after = _content(edit.before), _content(edit.after)
        for text in (MASK, *masker.secrets):
            growth[text] += after.count(text.encode()) - before.count(text.encode())
    return growth[MASK] > 0 and min(growth.values()) < 0


def _content(version: Version | None) -> bytes:
    return version.read() if version and version.read and stat.S_ISREG(version.mode) else b""


def _can_be_masked(value: str) -> bool:
    """False for a reference to another variable, and for a short word or number, which ordinary text has too."""
    if re.fullmatch(r"\$[A-Z_]+|\$\{.*\}|\$\(.*\)", value) or value in MASK:
        return False
    return len(value) >= (SHORTEST_SECRET if value.isalpha() or value.isdigit() else SHORTEST_DECLARED)


def _dotenv_files(workspace: Path) -> Iterator[Path]:
    """Their paths in the workspace. The nearest folders are searched first, and no link is followed."""
    waiting = deque([Path()])
    for _ in range(MOST_FOLDERS):
        if not waiting:
            return
        folder = waiting.popleft()
        with suppress(OSError), os.scandir(workspace / folder) as entries:
            for entry in entries:
                if not entry.is_dir(follow_symlinks=False):
                    if DOTENV.fullmatch(entry.name):
                        yield folder / entry.name
                elif entry.name not in NOISE and len(folder.parts) < DEEPEST:
                    waiting.append(folder / entry.name)


@lru_cache(maxsize=1000)
def _ignored(paths: tuple[Path, ...], rules: tuple[tuple[Path, bytes], ...]) -> tuple[Path, ...]:
    """Those of `paths` that git ignores under these files of rules. It is asked in a repository that has only them."""
    with tempfile.TemporaryDirectory() as folder:
        running.run("init", "--template=", folder)
        for path, text in rules:
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(text)
        given = b"".join(b"./%s\0" % os.fsencode(path) for path in paths)
        answer = running.run("-C", folder, "check-ignore", "--stdin", "-z", given=given, codes=(0, 1)).output
    return tuple(Path(os.fsdecode(name)) for name in answer.split(b"\0")[:-1])
