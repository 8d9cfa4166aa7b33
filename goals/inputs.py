"""What a caller can say about a goal, and the limits on it."""

import re
from pathlib import PurePosixPath
from typing import Any, Literal, Self

from django.utils.translation import gettext as _
from pydantic import ConfigDict, Field, field_validator

from cybernetics import limits
from cybernetics.access import Actor, Right
from cybernetics.actions.boards import valid_checks
from cybernetics.config import Amount, CamelModel, Tokens
from cybernetics.errors import Forbidden, Invalid
from cybernetics.masking import Masker
from gate.snapshots import validate_glob

TEXT_LIMITS = {
    "title": limits.TITLE,
    "objective": limits.TEXT,
    "brief": limits.TEXT,
    "subgoal": limits.TEXT,
    "reason": limits.TEXT,
    "role": limits.NAME,
}
PEOPLE_ONLY = ("mayChange", "hiddenChecks")
LONGEST_FILE_NAME = 255
BRACKETED = re.compile(r"\{.*\}|\[[^][]*\]")
SEVERAL_PATHS = re.compile(r"[,;]\s|(?:\*|/|\.\w+)[,;，]|\*\*\s")


class Input(CamelModel):
    # A misspelt `checks` must not become a goal with no checks.
    model_config = ConfigDict(extra="forbid")


class Budget(Input):
    tokens: Tokens | None = None
    usd: Amount | None = None
    minutes: Amount | None = None

    @field_validator("*", mode="before")
    @classmethod
    def is_no_boolean(cls, amount: object) -> object:
        if isinstance(amount, bool):
            raise ValueError(_("Give a number, not true or false."))
        return amount


class HiddenCheckInput(Input):
    command: str
    files: dict[str, str] = Field(default={}, description="Text by path, laid over the workspace while it runs.")


class LineNote(Input):
    path: str = Field(max_length=limits.PATH)
    line: int = Field(ge=1, description="Its number in the file as the work left it.")
    removed: bool = Field(False, description="The work removed the line, so `line` is its number in the old file.")
    text: str


class GoalInput(Input):
    title: str | None = Field(None, description="A short name. Without goalId, it creates a goal.")
    objective: str | None = Field(None, description="What must be true in the end. The verifier measures this.")
    brief: str | None = Field(None, description="All that the task agent needs; it sees nothing else.")
    subgoal: str | None = Field(None, description="What the next round should do, if not the whole objective.")
    depth: Literal["full", "quick"] | None = Field(
        None, description="full: verified, and may change files. quick: one read-only round, not verified."
    )
    executor: Literal["ephemeral", "persistent"] | None = Field(
        None, description="persistent keeps one task agent, with its memory, across rounds."
    )
    agent: str | None = Field(None, description="An outside coding agent to do the work, by name. Empty: our own.")
    role: str | None = Field(None, description="A named task role, which may have its own model.")
    checks: list[str] | None = Field(None, description="Shell commands that must exit 0 for the goal to be met.")
    protect: list[str] | None = Field(None, description="Globs of paths that must not change, such as the tests.")
    may_change: list[str] | None = Field(None, description="People only. Globs of tests and the like that may change.")
    hidden_checks: list[HiddenCheckInput] | None = Field(None, description="People only. Checks that no agent sees.")
    after: list[str] | None = Field(None, description="Ids of this board's goals. It starts once they are confirmed.")
    budget: Budget | None = None
    isolated: bool | None = Field(None, description="Land the work when it is confirmed, not when it is met.")
    reason: str | None = Field(None, description="For revise: why.")
    abort_previous: bool | None = Field(None, description="For revise: stop the round that is open.")

    def refuse_what_is_for_people(self, actor: Actor) -> None:
        if Right.DECIDE not in actor.ceiling and (self.may_change, self.hidden_checks) != (None, None):
            raise Forbidden(_("Only a person can set mayChange or hiddenChecks. Leave them out."))

    def checked(self, masker: Masker) -> Self:
        """Within the limits, with secrets masked, and with blank text read as not given."""
        tidy: dict[str, Any] = {}
        for name, limit in TEXT_LIMITS.items():
            text = masker.clean(getattr(self, name) or "").replace("\r\n", "\n").strip()
            limits.within(name, text, limit)
            tidy[name] = text or None
        if self.checks is not None:
            tidy["checks"] = masker.clean(valid_checks(self.checks))
        if self.protect is not None:
            tidy["protect"] = _valid_globs("protect", masker.clean(self.protect))
        if self.may_change is not None:
            tidy["may_change"] = _valid_globs("mayChange", masker.clean(self.may_change))
        if self.after is not None:
            limits.within("after", self.after, limits.LIST_ITEMS)
            names = (limits.required("after", each, limits.NAME) for each in masker.clean(self.after))
            tidy["after"] = list(dict.fromkeys(names))
        if self.hidden_checks is not None:
            limits.within("hiddenChecks", self.hidden_checks, limits.HIDDEN_CHECKS)
            tidy["hidden_checks"] = [valid_hidden_check(check, masker) for check in self.hidden_checks]
        return self.model_copy(update=tidy)


class PlannedGoal(Input):
    key: str = Field(description="A short name for it, unique in the plan.")
    title: str
    objective: str | None = Field(None, description="What must be true once this goal is done.")
    brief: str | None = Field(None, description="All that its task agent needs; it does not see the rest of the plan.")
    checks: list[str] = Field(default=[], description="Shell commands that fail before this goal, and pass after it.")
    protect: list[str] = Field(default=[], description="Globs of paths that must not change.")
    may_change: list[str] = Field(default=[], description="People only. Globs of tests that may change.")
    after: list[str] = Field(default=[], description="The keys of the goals whose result it needs.")

    def as_input(self) -> GoalInput:
        return GoalInput(**{name: value or None for name, value in self if name != "key"})

    def checked(self, masker: Masker) -> "PlannedGoal":
        given = self.as_input().checked(masker)
        limits.required("title", given.title, limits.TITLE)
        tidy = {name: value for name, value in given if value and name in PlannedGoal.model_fields}
        return PlannedGoal(key=limits.required("key", masker.clean(self.key), limits.NAME), **tidy)


def _valid_globs(field: str, patterns: list[str]) -> list[str]:
    limits.within(field, patterns, limits.LIST_ITEMS)
    globs = list(dict.fromkeys(limits.required(field, pattern, limits.PATH) for pattern in patterns))
    for glob in globs:
        if SEVERAL_PATHS.search(BRACKETED.sub("_", glob)):
            advice = _("“%(path)s” would be read as one path. Give each on its own. For a comma in a name, write [,].")
            raise Invalid(f"{field}: {advice % {'path': glob}}")
        try:
            validate_glob(glob)
        except ValueError as error:
            raise Invalid(f"{field}: {error}".replace("protected path", "path")) from None
    return globs


def valid_hidden_check(check: HiddenCheckInput, masker: Masker) -> HiddenCheckInput:
    command = limits.required("hiddenChecks.command", _plain(check.command), limits.COMMAND)
    limits.within("hiddenChecks.files", check.files, limits.HIDDEN_FILES)
    limits.within(_("The text of a hidden check's files"), "".join(check.files.values()), limits.HIDDEN_TEXT)
    files: dict[PurePosixPath, str] = {}
    folders: set[PurePosixPath] = set()
    for name, text in masker.clean(check.files).items():
        path = _inside_the_workspace(name)
        if path in files or path in folders or any(folder in files for folder in path.parents):
            raise Invalid(_("hiddenChecks: “%(path)s” collides with another file of the same check.") % {"path": name})
        files[path] = _plain(text)
        folders.update(path.parents)
    return HiddenCheckInput(command=masker.clean(command), files={str(path): text for path, text in files.items()})


def _inside_the_workspace(name: str) -> PurePosixPath:
    path = PurePosixPath(limits.required(_("The path of a hidden file"), name, limits.PATH))
    unfit = (part in ("/", "//", "..", ".git") or len(part.encode()) > LONGEST_FILE_NAME for part in path.parts)
    if not path.parts or name.endswith("/") or any(unfit):
        refusal = _("hiddenChecks: “%(path)s” is not a file's path inside the workspace, such as tests/test_more.py.")
        raise Invalid(refusal % {"path": name})
    return path


def _plain(text: str) -> str:
    return text.removeprefix("\ufeff").replace("\r\n", "\n")
