from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from cybernetics.audit.calls import command_of
from cybernetics.frozen import Frozen
from cybernetics.models import Board, User


class RelayPath(models.TextChoices):
    PANEL = "native-panel", _("Panel")
    CARD = "question-card", _("Card")
    PASSTHROUGH = "next-passthrough", _("Terminal")


class Outcome(models.TextChoices):
    ALLOWED_ONCE = "allowed-once", _("Allowed once")
    ALLOWED_FOR_GOAL = "allowed-for-goal", _("Allowed for the goal")
    REJECTED = "rejected", _("Rejected")
    CANCELLED = "cancelled", _("Cancelled")
    UNAVAILABLE = "unavailable", _("Nobody answered")


class Approval(models.Model):
    """An agent's request for more than the sandbox gives. It waits while `outcome` is empty."""

    board = models.ForeignKey(Board, models.PROTECT, related_name="approvals")
    # Goals and rounds live in a layer above, so these are not foreign keys.
    goal_id = models.CharField(max_length=64, db_index=True)
    round_id = models.BigIntegerField()
    call = models.CharField(max_length=100, help_text="Which call of the round asks.")
    agent = models.CharField(max_length=100)
    tool = models.CharField(max_length=100)
    args = models.JSONField()
    reason = models.TextField(blank=True)
    access = models.JSONField()
    path = models.CharField(max_length=20, choices=RelayPath)
    outcome = models.CharField(max_length=20, choices=Outcome, blank=True)
    note = models.TextField(blank=True, help_text="Why it ended, if no person answered.")
    decided_by = models.CharField(max_length=150, blank=True)
    decision_reason = models.TextField(blank=True)
    created_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField()
    decided_at = models.DateTimeField(null=True, blank=True)
    revoked_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        ordering = ["id"]
        constraints = [models.UniqueConstraint(fields=["round_id", "call"], name="one_approval_per_call")]
        indexes = [models.Index(fields=["expires_at"], condition=models.Q(outcome=""), name="approval_waiting")]

    def __str__(self) -> str:
        return f"{self.agent}: {self.tool}"

    @property
    def command(self) -> str:
        return command_of(self.tool, self.args)

    @property
    def is_allowed(self) -> bool:
        return self.outcome in (Outcome.ALLOWED_ONCE, Outcome.ALLOWED_FOR_GOAL)

    @property
    def needs_operator(self) -> bool:
        """A command with no sandbox runs as the server's user, which is not a member's to allow."""
        return bool(self.access.get("unsandboxed"))


class RelayDecision(models.Model):
    """One step of the relay: how a request ended on one path."""

    frozen = Frozen()

    board = models.ForeignKey(Board, models.PROTECT, related_name="relay_decisions", verbose_name=_("board"))
    approval = models.ForeignKey(
        Approval, models.PROTECT, null=True, blank=True, related_name="decisions", verbose_name=_("approval")
    )
    at = models.DateTimeField(_("time"), default=timezone.now)
    path = models.CharField(_("relay path"), max_length=20, choices=RelayPath)
    outcome = models.CharField(_("outcome"), max_length=20, choices=Outcome)
    elapsed_ms = models.PositiveBigIntegerField(_("milliseconds"))
    imported = models.BooleanField(_("imported"), default=False)

    class Meta:
        ordering = ["id"]
        verbose_name = _("relay decision")
        verbose_name_plural = _("relay decisions")

    def __str__(self) -> str:
        return f"{self.get_path_display()}: {self.get_outcome_display()}"


class Presence(models.Model):
    """One open page of a board, kept fresh by its socket."""

    channel = models.CharField(primary_key=True, max_length=200)
    board = models.ForeignKey(Board, models.CASCADE, related_name="+")
    user = models.ForeignKey(User, models.CASCADE, related_name="+")
    seen_at = models.DateTimeField()

    def __str__(self) -> str:
        return self.channel
