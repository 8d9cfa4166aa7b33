"""A project's own guidance for agents: AGENTS.md, else CLAUDE.md, at its root and in the folders below."""

import json
import os
import posixpath
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import PurePosixPath

from gate.sandbox import Site
from gate.sandbox.paths import within
from gate.tools.disk import open_file
from gate.tools.places import locate, on_disk
from gate.tools.text import as_shown
from gate.workspace import repository_of
from goals.agents.prompts import prompt
from goals.agents.transcript import Transcript
from goals.repositories import writing
from goals.rounds.context import RoundContext

NAMES = ("AGENTS.md", "CLAUDE.md")
LONGEST = 32_768
MOST_FOLDERS = 50
LEFT_OUT = "[The file is not UTF-8, so it is left out.]"

Reader = Callable[[str], str]
"""Gives the text at a path in the workspace, or nothing."""


def in_folder(folder: str, read: Reader) -> dict[str, str]:
    """The one file that counts there, by its path; or nothing."""
    for path in (str(PurePosixPath(folder, name)) for name in NAMES):
        text = read(path).strip()
        if "\0" in text:
            return {path: LEFT_OUT}
        if text:
            return {path: text if len(text) <= LONGEST else f"{text[:LONGEST]}\n[Read the file for the rest.]"}
    return {}


def tell(transcript: Transcript, site: Site, read: Reader, *, also_beneath: Iterable[str] = ()) -> None:
    """Hands the agent those that apply where it has just worked, unless it has them."""
    assert isinstance(transcript.context, RoundContext)
    places = map(PurePosixPath, [".", *_named_in_last_reply(transcript, site), *also_beneath])
    folders = dict.fromkeys(str(folder) for place in places for folder in (*reversed(place.parents), place))
    for folder in list(folders)[:MOST_FOLDERS]:
        for path, text in in_folder(folder, read).items():
            if text == LEFT_OUT:
                transcript.context.warn(f"{path} seems to be UTF-16, so agents are not given it. Save it as UTF-8.")
            aside = prompt("conventions", path=path, text=text, agent=transcript.run.agent)
            if not transcript.has_been_told(aside):
                transcript.add_aside(aside)


def of_delivery(context: RoundContext) -> str:
    """Returns what the task agent is told of the commit and the pull request. Nothing if its work becomes neither."""
    if not (delivery := context.delivery):
        return ""
    repository, earlier = repository_of(context.board), writing.rounds_behind(context.round)[:-1]
    has_forge = repository and repository.forge
    return prompt(
        "delivery",
        outside=context.round.agent,
        is_first=not delivery.tip,
        has_forge=has_forge,
        template=has_forge and writing.template(delivery),
        so_far=earlier and writing.words_so_far(earlier),
    )


def text_in_workspace(site: Site, path: str, longest: int = 4 * LONGEST) -> str:
    """Nothing for what is not a file, or is a link that leads out."""
    with suppress(OSError, ValueError):
        if not os.path.lexists(f"{site.folder}/{path}"):  # asked at every step, and usually not there
            return ""
        site = site.resolved
        if within(found := locate(site, path), site.workspace) and not site.hides(found):
            with open_file(on_disk(site, found)) as file:
                return as_shown(file, site.masker).read(longest)
    return ""


def _named_in_last_reply(transcript: Transcript, site: Site) -> list[str]:
    """A command's words count too, since `cd api && make` works beneath `api`."""
    words = []
    for call in transcript.last_reply().calls:
        with suppress(ValueError, TypeError, AttributeError, RecursionError):  # the loop has told it of its mistake
            given = json.loads(call.arguments)
            words += [given.get("path", "").replace("\0", ""), *re.findall(r"[\w./@\[\]-]+", given.get("command", ""))]
    folders = []
    for word in list(dict.fromkeys(words))[:MOST_FOLDERS]:
        path = posixpath.relpath(posixpath.join(site.workspace, word), site.workspace)
        if path.partition("/")[0] != "..":
            folders.append(path if os.path.isdir(f"{site.folder}/{path}") else posixpath.dirname(path))  # noqa: PTH112
    return folders
