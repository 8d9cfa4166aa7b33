from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Self

from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from cybernetics.frozen import Frozen
from cybernetics.models import Board, Leased, User
from gate.proof.harness import is_source
from gate.proof.results import Check, Harness, Part, Proof
from goals.models.goals import Depth, Executor, Goal, folder_of


@dataclass(frozen=True)
class Incoming:
    """Others' work on its way into a copy. The first four are snapshots."""

    shared: str
    """The last files that the copy and the others both had."""
    files: str
    """The others' files now."""
    base: str
    """What the round's `base` becomes."""
    copy: str = ""
    """The copy before the merge."""
    checks: list[str] = field(default_factory=list)
    """What the lineage's `plan_checks` become."""
    commits: dict[str, str] = field(default_factory=dict)
    """What the commit ids of its `Delivery` become."""


@dataclass(frozen=True)
class Progress:
    """What an open round needs to go on after a crash or a wait. It is stored as JSON, so names stay."""

    takeovers: int = 0
    set_up: bool = False
    before_set_up: str = ""
    """The snapshot from before a set-up command that has not ended yet."""
    incoming: dict[str, Any] = field(default_factory=dict)
    """An `Incoming` that is being merged into the copy."""
    git: str = ""
    """The fingerprint of `.git` before the work, where the sandbox cannot protect it."""
    measured: int = 0
    """How often protected paths have been put back."""
    stall: str = ""
    outage_since: float = 0
    """When its provider stopped answering, in seconds since 1970."""
    outage_requests: int = 0
    """How many it had answered by then. After another, an outage is a new one."""
    catch_ups: int = 0
    """How often it was measured again, after taking in others' work."""
    not_landed: str = ""
    """Why its met work, which would land by itself, stays in the copy."""
    mapped: int = 0
    to_map: int = 0
    """While the map is made: how many parts of the change are done, of how many."""
    set_up_failure: str = ""
    """Why the set-up fails with the work's manifests."""
    set_up_needs_hosts: bool = False
    to_strengthen: bool = False
    """It is met, and a round to strengthen the tests comes before the work lands."""
    setback: str = ""
    """Why a round to strengthen goes back to the earlier files."""
    went_back: bool = False

    @classmethod
    def of(cls, stored: dict[str, Any]) -> Self:
        return cls(**{each.name: stored[each.name] for each in fields(cls) if each.name in stored})


class Round(Leased):
    """One pass of the loop. Each stage stores its result, so any worker can go on from there."""

    class State(models.TextChoices):
        BLOCKED = "blocked", _("Waits for other work")
        QUEUED = "queued", _("Queued")
        RUNNING = "running", _("Running")
        WAITING = "waiting", _("Waiting")
        SUSPENDED = "suspended", _("Suspended")
        SETTLED = "settled", _("Settled")

    class Kind(models.TextChoices):
        WORK = "work", _("Work")
        RECHECK = "recheck", _("Measures again")
        RESOLVE = "resolve", _("Resolves a conflict")
        CATCH_UP = "catch-up", _("Takes in others’ work")
        STRENGTHEN = "strengthen", _("Strengthens the tests")

    class Stage(models.TextChoices):
        PREPARE = "prepare", _("Preparing")
        TASK = "task", _("Working")
        CHECKS = "checks", _("Running the checks")
        VERIFY = "verify", _("Verifying")
        PROVE = "prove", _("Testing the proof")
        TRIAGE = "triage", _("Sorting what is left")

    ACTIVE = (State.BLOCKED, State.QUEUED, State.RUNNING, State.WAITING)
    OPEN = (*ACTIVE, State.SUSPENDED)

    frozen = Frozen(when="OLD.state = 'settled'")

    board = models.ForeignKey(Board, models.PROTECT, related_name="rounds", db_index=False, verbose_name=_("board"))
    goal = models.ForeignKey(Goal, models.PROTECT, related_name="rounds", db_index=False, verbose_name=_("goal"))
    number = models.PositiveIntegerField(_("round"))
    kind = models.CharField(max_length=10, choices=Kind, default=Kind.WORK)
    single = models.BooleanField(default=False, help_text="The goal rests after it, even if it could continue.")
    in_terminal = models.BooleanField(default=False, help_text="A terminal `run` does the work, not a worker.")
    confirm_as = models.ForeignKey(
        User, models.PROTECT, null=True, blank=True, related_name="+", help_text="Who asked to confirm it once met."
    )
    subgoal = models.TextField(_("subgoal"))
    brief = models.TextField(_("brief"), blank=True)
    role = models.CharField(_("role"), max_length=64)
    depth = models.CharField(_("depth"), max_length=10, choices=Depth)
    executor = models.CharField(_("executor"), max_length=10, choices=Executor)
    agent = models.CharField(_("outside agent"), max_length=64, blank=True, default="", db_default="")
    member_name = models.CharField(max_length=100, blank=True)
    brief_changes = models.JSONField(default=list, blank=True, help_text="What a persistent teammate was told.")

    state = models.CharField(_("state"), max_length=10, choices=State, default=State.BLOCKED)
    stage = models.CharField(max_length=10, choices=Stage, default=Stage.PREPARE)
    waits_for = models.CharField(max_length=300, blank=True)
    resume_at = models.DateTimeField(null=True, blank=True, help_text="When to ask a provider that was out again.")
    is_landing = models.BooleanField(default=False, db_default=False, help_text="It has asked to land by itself.")
    conflicts = models.JSONField(null=True, blank=True, help_text="Once it took in others' work: the paths that clash.")
    progress = models.JSONField(default=dict, blank=True, help_text="What a stage needs to go on after a crash.")

    copy = models.CharField(max_length=64, blank=True, help_text="The copy that it worked in.")
    at_work = models.BooleanField(default=False, help_text="Files may have changed that are not yet measured.")
    guard = models.CharField(max_length=140, blank=True)
    before = models.CharField(max_length=140, blank=True)
    after = models.CharField(max_length=140, blank=True, help_text="The files that its checks and verdict are about.")
    diff = models.JSONField(null=True, blank=True)
    patch = models.TextField(blank=True)
    base = models.CharField(max_length=140, blank=True, help_text="The files without any of the lineage's work.")
    goal_diff = models.JSONField(
        null=True, blank=True, help_text="From `base`, with its patch, if that is not `before`."
    )
    restored = models.JSONField(default=list, blank=True, help_text="Protected paths that were put back.")
    warnings = models.JSONField(default=list, blank=True)
    refused_hosts = models.JSONField(default=list, blank=True, help_text="What its commands tried to reach, in vain.")

    report = models.JSONField(_("report"), null=True, blank=True)
    artifacts = models.JSONField(default=list, blank=True)
    checks = models.JSONField(_("checks"), default=list, blank=True)
    verdict = models.JSONField(_("verdict"), null=True, blank=True)
    harness = models.JSONField(null=True, blank=True, help_text="What the lineage has changed of it: see `Harness`.")
    proof = models.JSONField(null=True, blank=True, help_text="Once it is met: see `Proof`.")
    triage = models.JSONField(_("triage"), null=True, blank=True)
    fallbacks = models.JSONField(_("fallbacks"), default=list, blank=True)
    failed = models.TextField(_("failure"), blank=True)
    decision = models.JSONField(_("decision"), null=True, blank=True)

    created_at = models.DateTimeField(_("created"), default=timezone.now)
    queued_at = models.DateTimeField(null=True, blank=True)
    started_at = models.DateTimeField(_("started"), null=True, blank=True)
    settled_at = models.DateTimeField(_("settled"), null=True, blank=True)

    class Meta:
        ordering = ["id"]
        constraints = [
            models.UniqueConstraint(fields=["goal", "number"], name="round_numbered_once"),
            models.UniqueConstraint(fields=["goal"], condition=~models.Q(state="settled"), name="one_open_round"),
        ]
        indexes = [
            models.Index(fields=["board", "state"], name="round_by_board"),
            models.Index(fields=["state", "id"], name="round_by_state"),
        ]
        verbose_name = _("round")
        verbose_name_plural = _("rounds")

    def __str__(self) -> str:
        return _("%(goal)s round %(number)s") % {"goal": self.goal_id, "number": self.number}

    @property
    def so_far(self) -> Progress:
        return Progress.of(self.progress)

    @property
    def is_quick(self) -> bool:
        return self.depth == Depth.QUICK

    @property
    def folder(self) -> Path:
        return folder_of(self.board, self.copy)

    @property
    def data_folder(self) -> Path:
        """Holds `sites/` while the round is open, and for good its `artifacts/` and what protection `replaced/`."""
        return Board(pk=self.board_id).data_folder / "rounds" / f"{self.goal_id}-{self.number}"  # with no query

    @property
    def screenshots_folder(self) -> Path:
        return self.data_folder / "screenshots"

    @property
    def screenshots(self) -> list[str]:
        return sorted(file.name for file in self.screenshots_folder.glob("*"))

    @property
    def question(self) -> str:
        """What its task agent stopped to ask. Such a round is not measured."""
        return str((self.report or {}).get("question", "")).strip()

    @property
    def concerns(self) -> list[str]:
        return list((self.verdict or {}).get("concerns", []))

    @property
    def left_undone(self) -> list[str]:
        """In the task agent's words. Unlike its leads, they stay with a report that a later round takes over."""
        return list((self.report or {}).get("leftUndone", []))

    @property
    def results(self) -> list[Check]:
        return [Check.model_validate(check) for check in self.checks]

    @property
    def found_harness(self) -> Harness:
        return Harness.model_validate(self.harness or {})

    @property
    def found_proof(self) -> Proof | None:
        return Proof.model_validate(self.proof) if self.proof else None

    @property
    def untested_code(self) -> list[Part]:
        parts = self.found_proof.parts if self.found_proof else []
        return [part for part in parts if part.state == "untested" and is_source(part.path)]

    @property
    def workspace_artifacts(self) -> list[str]:
        return [each["path"] for each in self.artifacts if each["place"] == "workspace" and each["exists"] is not None]

    def carries_on(self, previous: "Round") -> bool:
        """Whether what the round before it found still holds. It does not once a person asks to measure met work."""
        was_unmet = previous.verdict is not None and not previous.verdict["met"]
        return self.kind == self.Kind.STRENGTHEN or (self.kind == self.Kind.RECHECK and was_unmet)

    @property
    def old_failures(self) -> list[str]:
        """The tests that fail, if no check fails for any other reason and all of them failed before the work too."""
        failing = [check for check in self.results if not check.passed]
        if not all(check.fails_as_before for check in failing):
            return []
        return sorted({name for check in failing for name in check.still_failing})

    @property
    def failing_checks(self) -> list[dict[str, Any]]:
        return [check for check in self.checks if not check["pass"]]

    def lacks(self, commands: list[str]) -> list[str]:
        """Returns those of the checks that it has not run."""
        ran = {check["command"] for check in self.checks}
        return [command for command in commands if command not in ran]

    @property
    def whole_diff(self) -> dict[str, Any]:
        """The diff of all the goal's work so far, or this round's where that is the same. It may lack its patch."""
        return self.goal_diff or self.diff or {}

    @property
    def changed_files(self) -> bool:
        return bool(self.diff and self.diff["totalFiles"])
