import secrets
from pathlib import Path

from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from cybernetics.frozen import Frozen
from cybernetics.models import Board, User


class Status(models.TextChoices):
    PENDING = "pending", _("Pending")
    RUNNING = "running", _("Running")
    PAUSED = "paused", _("Paused")
    FAILED = "failed", _("Failed")
    MET = "met", _("Met")
    CONFIRMED = "confirmed", _("Confirmed")
    CANCELLED = "cancelled", _("Cancelled")
    SUPERSEDED = "superseded", _("Superseded")


FINISHED = (Status.MET, Status.CONFIRMED, Status.CANCELLED, Status.SUPERSEDED)


class PauseReason(models.TextChoices):
    BUDGET = "budget", _("Out of budget")
    FAILED = "failed", _("The round could not finish")
    QUESTIONABLE = "goal-questionable", _("The goal itself is in question")
    MET = "met", _("Waits for confirmation")
    HUMAN_INPUT = "human-input", _("Has a question")
    STALLED = "stalled", _("Going in circles")
    ROUND_CAP = "round-cap", _("Out of rounds")
    STEPPED = "stepped", _("Ran its one round")


class PauseCause(models.TextChoices):
    """What exactly a pause waits for, where the controller has to tell it from others with the same reason."""

    GIVEN_UP = "given-up", "a goal that it comes after was given up"
    OWN_BUDGET = "own-budget", "its own budget is spent"
    TOO_LARGE = "too-large", "the workspace is too large to copy"
    OLD_FAILURES = "old-failures", "the only tests that fail did so before the work"
    NO_COMMAND = "no-command", "a check names a program or script that is not there"


class Depth(models.TextChoices):
    FULL = "full", _("Full")
    QUICK = "quick", _("Quick")


class Executor(models.TextChoices):
    EPHEMERAL = "ephemeral", _("Ephemeral")
    PERSISTENT = "persistent", _("Persistent")


class Lineage(models.Model):
    """What a goal and its successors share."""

    board = models.ForeignKey(Board, models.PROTECT, related_name="lineages")
    plan = models.ForeignKey("goals.Proposal", models.PROTECT, null=True, blank=True, related_name="lineages")
    isolated = models.BooleanField(default=False, help_text="Its work lands when it is confirmed, not when it is met.")
    in_place = models.BooleanField(
        default=False, db_default=False, help_text="A person let it work in a workspace that is too large to copy."
    )
    copy = models.CharField(max_length=64, blank=True, help_text="The name of its copy, until the work in it lands.")
    copy_base = models.CharField(max_length=140, blank=True, help_text="The workspace as its copy last took it in.")
    shelved = models.JSONField(
        default=list,
        db_default=[],
        blank=True,
        help_text="The base and the files of an unused copy that was removed.",
    )
    landed = models.JSONField(default=list, db_default=[], blank=True, help_text="Its earlier copies that landed.")
    plan_checks = models.JSONField(
        default=list, db_default=[], blank=True, help_text="The checks of its plan's goals whose work its copy has."
    )
    set_up_files = models.JSONField(
        default=list, db_default=[], blank=True, help_text="The stored files that the set-up wrote before any work."
    )
    rounds_counted = models.PositiveIntegerField(default=0, help_text="Toward maxRounds, since a person last answered.")
    material = models.TextField(blank=True, default="", db_default="", help_text="A quotation for task agents alone.")
    from_outside = models.BooleanField(
        default=False, db_default=False, help_text="It began from an outsider's pull request, so it gets no secrets."
    )
    # Empty means the organisation's default.
    budget_tokens = models.PositiveBigIntegerField(null=True, blank=True)
    budget_usd = models.FloatField(null=True, blank=True)
    budget_minutes = models.FloatField(null=True, blank=True)

    def __str__(self) -> str:
        return f"lineage {self.pk}"


def folder_of(board: Board, copy: str) -> Path:
    """Where the files are: the copy of that name, or with no name the workspace."""
    return board.data_folder / "copies" / copy if copy else board.workspace


def new_goal_id() -> str:
    return f"cyb-{secrets.token_hex(6)}"


class Goal(models.Model):
    frozen = Frozen(
        columns=(
            "id",
            "board_id",
            "lineage_id",
            "parent_id",
            "title",
            "objective",
            "first_brief",
            "checks",
            "protect",
            "may_change",
        )
    )

    id = models.CharField(primary_key=True, max_length=64, default=new_goal_id, editable=False)
    board = models.ForeignKey(Board, models.PROTECT, related_name="goals", db_index=False, verbose_name=_("board"))
    lineage = models.ForeignKey(Lineage, models.PROTECT, related_name="goals")
    # One to one, so the database itself keeps a lineage from forking.
    parent = models.OneToOneField(
        "self", models.PROTECT, null=True, blank=True, related_name="successor", verbose_name=_("revised from")
    )
    title = models.CharField(_("title"), max_length=200)
    objective = models.TextField(_("objective"))
    first_brief = models.TextField(blank=True, help_text="The brief that the verifier measures against.")
    checks = models.JSONField(_("checks"), default=list, blank=True)
    protect = models.JSONField(_("protected paths"), default=list, blank=True)
    may_change = models.JSONField(_("tests that may change"), default=list, blank=True)
    checks_by_people = models.JSONField(
        default=list, db_default=[], blank=True, help_text="Those of its checks that a person set or accepted."
    )
    after = models.JSONField(_("comes after"), default=list, db_default=[], blank=True)
    awaited = models.JSONField(null=True, blank=True, help_text="Those of `after` that hold it back, until none does.")

    # How the next round is directed.
    subgoal = models.TextField(_("subgoal"))
    brief = models.TextField(_("brief"), blank=True)
    role = models.CharField(_("role"), max_length=64, default="default")
    depth = models.CharField(_("depth"), max_length=10, choices=Depth, default=Depth.FULL)
    executor = models.CharField(_("executor"), max_length=10, choices=Executor, default=Executor.EPHEMERAL)
    agent = models.CharField(_("outside agent"), max_length=64, blank=True, default="", db_default="")
    member_name = models.CharField(max_length=100, blank=True)

    status = models.CharField(_("status"), max_length=12, choices=Status, default=Status.PENDING)
    finished = models.GeneratedField(
        expression=models.ExpressionWrapper(
            models.Q(status__in=[status.value for status in FINISHED]), models.BooleanField()
        ),
        output_field=models.BooleanField(),
        db_persist=True,
    )
    pause_reason = models.CharField(_("pause reason"), max_length=20, choices=PauseReason, blank=True)
    pause_cause = models.CharField(max_length=12, choices=PauseCause, blank=True, default="", db_default="")
    pause_note = models.TextField(_("pause note"), blank=True)
    round_number = models.PositiveIntegerField(_("round"), default=0)
    driven_at_round = models.PositiveIntegerField(default=1, help_text="Where roundsPerSubgoal counts from.")
    answered_at_round = models.PositiveIntegerField(default=1, help_text="Where the stall history starts.")
    baseline = models.JSONField(null=True, blank=True, help_text="The checks' results on the latest round's base.")
    set_up_with = models.TextField(blank=True, help_text="The set-up command that was last run for it.")
    set_up_from = models.CharField(
        max_length=64, blank=True, default="", db_default="", help_text="A hash of the manifests that it then had."
    )
    conventions = models.JSONField(default=dict, blank=True, help_text="The project's AGENTS.md before any work.")
    ignored_harness = models.CharField(
        max_length=140, blank=True, help_text="The installed runner and the like before any work, as a snapshot."
    )
    allowed = models.JSONField(
        default=dict,
        blank=True,
        help_text="What a person, `by`, allowed: `files` with their versions' ids, and lost `tests`. "
        "And the known `failures` that `failuresBy` accepted.",
    )
    changed_files = models.BooleanField(default=False)

    origin = models.CharField(max_length=200, blank=True, help_text="The deferred item or imported goal it came from.")
    imported = models.BooleanField(default=False)
    imported_summary = models.TextField(blank=True, help_text="What its rounds had done before it was imported.")
    created_by = models.CharField(_("started by"), max_length=150)
    created_at = models.DateTimeField(_("created"), default=timezone.now)
    updated_at = models.DateTimeField(_("updated"), default=timezone.now)
    confirmed_by = models.CharField(_("confirmed by"), max_length=150, blank=True)
    confirmed_at = models.DateTimeField(null=True, blank=True)
    confirmed_snapshot = models.CharField(max_length=140, blank=True)
    auto_confirmed = models.BooleanField(default=False, db_default=False, help_text="By an admin's standing decision.")
    left_to_people = models.TextField(
        blank=True, default="", db_default="", help_text="Why the board's standing decision does not confirm it."
    )

    class Meta:
        ordering = ["finished", "-updated_at", "id"]
        indexes = [
            models.Index(fields=["board", "finished", "-updated_at", "id"], name="goal_in_list_order"),
            models.Index(fields=["board", "status", "-updated_at", "id"], name="goal_by_status"),
        ]
        verbose_name = _("goal")
        verbose_name_plural = _("goals")

    def __str__(self) -> str:
        return self.title

    @property
    def is_running(self) -> bool:
        return self.status in (Status.PENDING, Status.RUNNING)

    @property
    def is_paused(self) -> bool:
        """Waits for a person, whether for an answer or to confirm."""
        return self.status in (Status.PAUSED, Status.FAILED, Status.MET)

    @property
    def waits_for_a_person(self) -> bool:
        """A cancelled goal keeps its pause reason, so that an agent cannot cancel its way around this."""
        return self.pause_reason not in ("", PauseReason.STEPPED)

    @property
    def superseded_by(self) -> str | None:
        return self.successor.pk if self.status == Status.SUPERSEDED and hasattr(self, "successor") else None


class Amendment(models.Model):
    """A person's note or answer, which every later task agent and verifier of the lineage gets."""

    lineage = models.ForeignKey(Lineage, models.PROTECT, related_name="amendments")
    goal = models.ForeignKey(Goal, models.PROTECT, related_name="amendments")
    author = models.CharField(max_length=150)
    question = models.TextField(blank=True)
    text = models.TextField()
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return self.text


class Focus(models.Model):
    """When a person last drove a lineage. It is by lineage so that the focus follows a revision."""

    user = models.ForeignKey(User, models.CASCADE, related_name="+")
    lineage = models.ForeignKey(Lineage, models.CASCADE, related_name="focuses")
    driven_at = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user", "lineage"], name="one_focus_per_lineage")]
        indexes = [models.Index(fields=["user", "-driven_at"], name="focus_by_time")]

    def __str__(self) -> str:
        return f"{self.user_id} on {self.lineage_id}"
