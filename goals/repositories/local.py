"""Git on this machine: who its user is, and `run --branch`, which leaves a met result as a branch in a folder."""

import os
from pathlib import Path

from cybernetics.access import TERMINAL
from cybernetics.audit import locked
from cybernetics.errors import Invalid, naming
from cybernetics.models import Board
from gate.git import running
from gate.git.mirror import is_branch_name
from gate.git.remotes import Remote
from gate.workspace import mirror_of, repository_of
from goals.actions import landing
from goals.actions.deliver import set_state
from goals.models import Delivery, Goal, Status
from goals.models.goals import folder_of

NOBODY = "Cybernetics <cybernetics@noreply.invalid>"
IDENTITY = ("HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL")


def author_for(board: Board) -> str:
    """Returns the author of the board's commits: the one that is set, the token's account, or git's own user."""
    repository = repository_of(board)
    if repository and (author := repository.author or repository.account_author):
        return author
    folder = repository.url if repository and repository.url.startswith("/") else str(board.workspace)
    variables = {name: os.environ[name] for name in IDENTITY if name in os.environ}
    variables |= running.settings({"user.useConfigOnly": "true"})  # else git makes one up from the host's name
    found = running.run("-C", folder, "var", "GIT_AUTHOR_IDENT", variables=variables, codes=(0, 128)).output
    return found.decode(errors="replace").rsplit(" ", 2)[0] or NOBODY  # the last two words are the time


def require_new_branch(folder: Path, name: str) -> None:
    with naming("--branch"):
        if not is_branch_name(name):
            raise Invalid(f"“{name}” is not a valid name for a branch.")
        if not (folder / ".git").exists():
            raise Invalid(f"{folder} is not the top folder of a git repository. Run it there.")
        remote = Remote.in_folder(folder)
        remote.find("HEAD")
        for ref in remote.refs("refs/heads/*"):
            taken = ref.removeprefix("refs/heads/")
            if f"{taken}/".startswith(f"{name}/") or name.startswith(f"{taken}/"):
                raise Invalid(f"The branch “{taken}” exists already. Choose another name.")


def plan_branch(goal: Goal, name: str) -> None:
    """In the transaction that makes the goal."""
    Delivery.objects.create(lineage=goal.lineage, board=goal.board, branch=name)


def fetch_head(board: Board) -> str:
    mirror = mirror_of(board)
    with mirror.locked():
        return mirror.fetch(Remote.in_folder(board.workspace), "HEAD", history=False)


def leave_branch(goal: Goal) -> str:
    """Gives what to tell the person. A met goal that changed nothing gets its branch too, where it started."""
    board, delivery, copy = goal.board, Delivery.objects.get(lineage=goal.lineage_id), goal.lineage.copy
    if goal.status != Status.MET:
        return "No branch was made." + (f" The work so far is in {folder_of(board, copy)}" if copy else "")
    commit = delivery.result or delivery.start
    require_new_branch(board.workspace, delivery.branch)
    mirror_of(board).push(Remote.in_folder(board.workspace), commit, delivery.branch)
    with locked(board):
        delivery.change(commit=commit, round_id=delivery.result_round_id)
        set_state(delivery, Delivery.State.PUSHED, actor=TERMINAL)
        landing.release_copy(goal.lineage, has_landed=False)
    landing.remove_copy(board, copy)
    return f"The result is the commit {commit[:12]}, on the new branch {delivery.branch}."
