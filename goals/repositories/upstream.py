"""Connecting a board to a repository, and keeping its workspace at the followed branch."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from django.db.models import Q, Value
from django.db.models.functions import Replace
from django.utils.crypto import salted_hmac
from django.utils.translation import gettext as _
from pydantic import ConfigDict, Field
from pydantic.alias_generators import to_camel

from cybernetics import folders, limits, network
from cybernetics.access import CONTROLLER, Actor, Right, authorise
from cybernetics.audit import changing, locked, record
from cybernetics.config import CamelModel
from cybernetics.errors import Conflict, Invalid
from cybernetics.jobs.connections import release_connection
from cybernetics.masking import MASK, SHORTEST_DECLARED, storable
from cybernetics.models import Board, Organisation
from gate.git.clones import Clone
from gate.git.mirror import BRANCH_PREFIX, is_branch_name
from gate.git.remotes import Remote
from gate.models import Repository
from gate.sandbox.hosts import allows
from gate.workspace import environment_of, mirror_of, others_folders, repository_of
from goals.actions.deliver import poll_soon
from goals.models import Delivery, WorkspaceChange
from relay import forges
from relay.forges.address import Address, Kind, probe
from relay.forges.base import Forge, git_header
from relay.forges.errors import ForgeError

CHOSEN = ("url", "branch", "forge", "api_url", "deliver_on", "label", "prove_pull_requests", "author", "sign_off")
OF_THE_TOKEN = ("encrypted_key", "account", "account_author")
AUTHOR = re.compile(r"[^<>]*\w[^<>]* <[^<>@\s]+@[^<>@\s]+>")
PLAIN_PATH = r"(/\.?[\w-][\w.-]*)+/?"  # with no `..` and no escape, by which it could lead to another owner


class RepositoryInput(CamelModel):
    """What is left out stays as it is."""

    model_config = ConfigDict(extra="forbid")

    url: str | None = Field(None, description="As the browser or the clone button shows it, or a path under the roots.")
    branch: str | None = Field(None, description="At first, the repository's default branch.")
    forge: Kind | None = Field(None, description="Null only pushes. Left out, it is found from a new address.")
    api_url: str | None = None
    token: str | None = Field(None, repr=False, description="`[masked]` keeps it. A new address needs it again.")
    deliver_on: Repository.DeliverOn | None = None
    label: str | None = None
    prove_pull_requests: bool | None = Field(None, description="Whether every open pull request gets a proof.")
    author: str | None = Field(None, description="Of commits, as `Name <address>`. Empty means the token's account.")
    sign_off: bool | None = Field(None, description="Whether commits end with the author's `Signed-off-by`.")
    head: str | None = Field(None, description="Ignored, so that a reply can be sent back.")
    problem: str | None = Field(None, description="Ignored too.")


@dataclass(frozen=True)
class Connection:
    """Settings that have been tested, and are not yet stored."""

    repository: Repository
    lacks: list[str] = field(default_factory=list)


def try_connection(
    organisation: Organisation, given: RepositoryInput, *, actor: Actor, board: Board | None = None
) -> Connection:
    """Checks the settings, and tests a new address or branch over the network. Call it outside any lock."""
    authorise(actor, organisation.pk, Right.MANAGE)
    known = (board and repository_of(board)) or Repository()
    wanted = _as_given(organisation, given, known)
    if known.forge and known.token and wanted.url != known.url:
        with suppress(ForgeError):  # it may be gone
            follow_rename(known)
    if all(getattr(wanted, name) == getattr(known, name) for name in ("url", "branch", "forge", "api_url")):
        _require_no_twin(wanted)
        return Connection(wanted)
    return Connection(wanted, test(wanted))


def test(repository: Repository) -> list[str]:
    """Gives a sentence for each permission that the token lacks, and fills in the branch and the account."""
    release_connection()
    lacks: list[str] = []
    if repository.forge and not repository.token:
        lacks.append(_("Without a token, nothing can be pushed and no pull request can be opened."))
    elif repository.forge:
        with forge_of(repository) as forge:
            lacks = forge.lacks()
            repository.account, repository.account_author = forge.user, forge.author
    ref = f"refs/heads/{repository.branch}" if repository.branch else "HEAD"
    repository.branch = _valid_branch(remote_of(repository).find(ref)[0])
    _require_no_twin(repository)
    return lacks


def _require_no_twin(repository: Repository) -> None:
    """Refuses if another board would take the same issues, or prove the same pull requests."""
    if not (repository.forge and repository.token):
        return
    same_work = Q(label__iexact=repository.label)
    if repository.prove_pull_requests:
        same_work |= Q(branch=repository.branch, prove_pull_requests=True)
    boards = Repository.objects.filter(organisation=repository.organisation, board__archived_at=None)
    others = boards.exclude(Q(pk=repository.pk) | Q(forge="") | Q(encrypted_key=""))
    if twin := others.filter(same_work, url__iexact=repository.url).first():
        message = _(
            "The board “%(board)s” follows this repository already, so work would be done twice. "
            "Give each board its own issue label, and let only one prove the pull requests of a branch."
        )
        raise Conflict(message % {"board": twin.board.title})


def follow_rename(repository: Repository) -> None:
    """Takes on the new address of a repository that was renamed. Its issues and pull requests keep their numbers."""
    with forge_of(repository) as forge:
        old, new = repository.url, forge.moved_to()
    if not new:
        return
    with locked(repository.board):
        if Repository.objects.filter(pk=repository.pk, url=old).update(url=new):
            pages = (Value(url.removesuffix(".git") + "/") for url in (old, new))
            Delivery.objects.filter(board=repository.board).update(url=Replace("url", *pages))
            change = {"before": {"url": old}, "after": {"url": new}}
            record(repository.board, "repository.changed", change, actor=CONTROLLER)
    repository.url = new


def follow_repository(board: Board, connection: Connection, *, actor: Actor) -> None:
    with changing(board, actor=actor, right=Right.MANAGE):
        known, wanted = repository_of(board), connection.repository
        if known is None:
            _require_unused(board)
        elif (known.url, known.branch) != (wanted.url, wanted.branch) and board.lineages.exclude(copy="").exists():
            raise Conflict(_("Goals of this board still have work on the present branch. Confirm or discard it first."))
        change = {"before": known and _chosen(known), "after": _chosen(wanted)}
        token_changed = wanted.token != (known.token if known else "")
        if change["before"] == change["after"] and not token_changed:
            return
        fields = {name: getattr(wanted, name) for name in (*CHOSEN, *OF_THE_TOKEN, "organisation")}
        Repository.objects.update_or_create(board=board, defaults=fields | {"failures": 0})
        if known and known.url != wanted.url:
            # Another repository has other numbers. A pull request that moved along is found again by its branch.
            Delivery.objects.filter(board=board).update(number=None, issue=None, pushed="")
        if known and known.label != wanted.label:  # its issues lack the new label, but nobody withdrew them
            Delivery.objects.filter(board=board).update(is_handed_over=False)
        record(board, "repository.changed", change | {"tokenChanged": token_changed}, actor=actor)
        poll_soon(board)


def fetch(repository: Repository) -> str:
    """Brings the mirror and the workspace up to date, and gives the head. Raises a Refusal that names the cause."""
    board, remote = repository.board, remote_of(repository)
    mirror = mirror_of(board)
    release_connection()
    with mirror.locked():
        head = mirror.fetch(remote, f"refs/heads/{repository.branch}")
        repository.refresh_from_db(fields=["head"])
        if head != repository.head:
            release_connection()
            mirror.check_out(head, board.workspace, repository.branch)
            change = {"before": {"head": repository.head}, "after": {"head": head}}
            data = {"branch": repository.branch, "user": repository.account, **change}
            with locked(board):
                repository.head = head
                repository.save(update_fields=["head"])
                record(board, "repository.fetched", data, actor=CONTROLLER)
    return head


def remote_of(repository: Repository) -> Remote:
    if repository.url.startswith("/"):
        # The operator may have taken the root away since.
        return Remote.in_folder(_allowed_folder(repository.organisation, repository.url))
    return Remote.at(repository.url, header=repository.token and git_header(repository.token))


def clone_of(repository: Repository) -> Clone:
    return Clone(mirror_of(repository.board), repository.url, partial(_remote_of_submodule, repository))


def _remote_of_submodule(repository: Repository, url: str) -> Remote:
    """Whoever can commit chooses this address. So it gets no more than an admin has given the board."""
    board, ours, theirs = repository.board, urlsplit(repository.url), urlsplit(url)
    if url.startswith("/") and repository.url.startswith("/"):
        folder = _allowed_folder(repository.organisation, url)
        if any(folders.overlap(folder, closed) for closed in others_folders(board)):
            raise Invalid(_("“%(path)s” is the repository of another board.") % {"path": url})
        return Remote.in_folder(folder)
    if (theirs.scheme, theirs.netloc) == (ours.scheme, ours.netloc):
        is_neighbour = re.fullmatch(re.escape(repository.url.rpartition("/")[0]) + PLAIN_PATH, url, re.IGNORECASE)
        return Remote.at(url, header=git_header(repository.token) if repository.token and is_neighbour else "")
    host, port = theirs.hostname or "", theirs.port or (443 if theirs.scheme == "https" else 80)
    if network.is_listed_private(host, port) and not allows(environment_of(board).hosts, host, port):
        raise Invalid(_("%(host)s is a private address, and not among the board's hosts.") % {"host": host})
    return Remote.at(url)


def forge_of(repository: Repository) -> Forge:
    address = Address.parse(repository.url, repository.forge, repository.api_url)  # type: ignore[arg-type]
    return forges.connect(address, repository.token, repository.asked_at)


def webhook_secret(board_id: str) -> str:
    return salted_hmac("cybernetics.repository-webhook", board_id, algorithm="sha256").hexdigest()


def _chosen(repository: Repository) -> dict[str, str | bool]:
    return {to_camel(name): getattr(repository, name) for name in CHOSEN}


def _as_given(organisation: Organisation, given: RepositoryInput, known: Repository) -> Repository:
    """An unsaved repository: the known settings, with what is given checked and laid over them."""
    wanted = Repository(pk=known.pk, organisation=organisation, **{name: getattr(known, name) for name in CHOSEN})
    url = limits.required("url", storable(known.url if given.url is None else given.url), limits.PATH)
    chose_forge = "forge" in given.model_fields_set
    new_forge = chose_forge and (given.forge or "") != known.forge
    if url.startswith("/"):
        if given.forge:
            raise Invalid("forge: " + _("A folder has no forge. Leave forge out."))
        wanted.url, wanted.forge, wanted.api_url = str(_allowed_folder(organisation, url)), "", ""
    elif url != known.url or new_forge or given.api_url not in (None, known.api_url):
        forge: Any = given.forge or (known.forge if url == known.url and not chose_forge else None)
        address = Address.parse(url, forge or None, given.api_url or "")
        if not chose_forge:
            address = probe(address)
        only_pushes = chose_forge and not given.forge
        wanted.url, wanted.branch = address.url, address.branch or known.branch
        wanted.forge, wanted.api_url = ("", "") if only_pushes else (address.forge or "", address.api_url)
    if given.branch is not None:
        wanted.branch = given.branch.strip() and _valid_branch(given.branch.strip())
    if given.label is not None:
        wanted.label = limits.required("label", storable(given.label), limits.NAME)
        if "," in wanted.label or not wanted.label.isprintable():
            raise Invalid("label: " + _("Give one label, on one line and without a comma."))
    if "author" in given.model_fields_set:
        wanted.author = _valid_author((given.author or "").strip())
    for name in ("deliver_on", "prove_pull_requests", "sign_off"):
        if (value := getattr(given, name)) is not None:
            setattr(wanted, name, value)
    if given.token is not None and given.token != MASK:
        token = given.token.strip()
        limits.within("token", token, limits.PATH)
        if token and (len(token) < SHORTEST_DECLARED or not all("!" <= character <= "~" for character in token)):
            raise Invalid("token: " + _("That does not look like a token. Paste it again."))
        wanted.token = token
    elif known.token and (wanted.url != known.url or wanted.api_url not in ("", known.api_url)):
        advice = _("The stored token is never sent to another address. Give the token again, or an empty one.")
        raise Invalid(f"token: {advice}")
    else:
        for name in OF_THE_TOKEN:
            setattr(wanted, name, getattr(known, name))
    if wanted.prove_pull_requests and not wanted.forge:
        raise Invalid("provePullRequests: " + _("Plain git has no pull requests to prove."))
    return wanted


def _valid_author(author: str) -> str:
    limits.within("author", author, limits.TITLE)
    if author and not (author.isprintable() and AUTHOR.fullmatch(author)):
        raise Invalid("author: " + _("Give a name and an address, such as Release Bot <bot@example.com>."))
    return author


def _valid_branch(name: str) -> str:
    limits.within("branch", name, limits.TITLE)
    if storable(name) != name or not is_branch_name(name):
        raise Invalid("branch: " + _("“%(name)s” is not the name of a branch.") % {"name": storable(name)})
    if f"{name}/".startswith(BRANCH_PREFIX):
        advice = _("Branches under %(prefix)s are for deliveries. Follow another.") % {"prefix": BRANCH_PREFIX}
        raise Invalid(f"branch: {advice}")
    return name


def _allowed_folder(organisation: Organisation, given: str) -> Path:
    folder = folders.existing_folder(folders.within_roots(organisation, given))
    if any(map(folder.is_relative_to, folders.attached_workspaces())):
        raise Invalid(_("“%(path)s” is in the workspace of another board.") % {"path": given})
    # Else git would try the name with `.git` after it, which may lead anywhere.
    if not any((folder / name).exists() for name in ("HEAD", ".git")):
        raise Invalid(_("“%(path)s” is not a git repository.") % {"path": given})
    return folder


def _require_unused(board: Board) -> None:
    busy = board.changes.filter(state=WorkspaceChange.State.PENDING).exists() or board.goals.exists()
    if busy or not board.is_managed or any(board.workspace.glob("*")):
        raise Conflict(_("Only a board with no goals, no files and no attached folder can follow a repository."))
