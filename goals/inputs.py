"""What a caller can say about a goal, and the limits on it."""

from typing import Literal, Self

from django.utils.translation import gettext as _
from pydantic import ConfigDict, Field

from cybernetics import limits
from cybernetics.actions.boards import valid_checks
from cybernetics.config import Amount, CamelModel, Tokens
from cybernetics.errors import Invalid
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


class Budget(CamelModel):
    model_config = ConfigDict(extra="forbid")

    tokens: Tokens | None = None
    usd: Amount | None = None
    minutes: Amount | None = None


class GoalInput(CamelModel):
    # A misspelt `checks` must not become a goal with no checks.
    model_config = ConfigDict(extra="forbid")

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
    role: str | None = Field(None, description="A named task role, which may have its own model.")
    checks: list[str] | None = Field(None, description="Shell commands that must exit 0 for the goal to be met.")
    protect: list[str] | None = Field(None, description="Globs of paths that must not change, such as the tests.")
    budget: Budget | None = None
    isolated: bool | None = Field(None, description="Work in a copy of the workspace, merged on confirming.")
    reason: str | None = Field(None, description="For revise: why.")
    abort_previous: bool | None = Field(None, description="For revise: stop the round that is open.")

    def checked(self, masker: Masker) -> Self:
        """Within the limits, with secrets masked, and with blank text read as not given."""
        tidy: dict[str, str | list[str] | None] = {}
        for name, limit in TEXT_LIMITS.items():
            text = masker.clean(getattr(self, name) or "").replace("\r\n", "\n").strip()
            limits.within(name, text, limit)
            tidy[name] = text or None
        if self.checks is not None:
            tidy["checks"] = masker.clean(valid_checks(self.checks))
        if self.protect is not None:
            tidy["protect"] = _valid_globs(masker.clean(self.protect))
        return self.model_copy(update=tidy)


def _valid_globs(patterns: list[str]) -> list[str]:
    limits.within("protect", patterns, limits.LIST_ITEMS)
    globs = list(dict.fromkeys(limits.required("protect", pattern, limits.PATH) for pattern in patterns))
    for glob in globs:
        try:
            validate_glob(glob)
        except ValueError as error:
            raise Invalid(_("protect: %(cause)s") % {"cause": error}) from None
    return globs
