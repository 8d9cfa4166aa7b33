from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from cybernetics.frozen import Frozen
from cybernetics.models import Board
from goals.models.conversation import Message
from goals.models.goals import Goal


class Revision(models.Model):
    frozen = Frozen()

    previous = models.OneToOneField(Goal, models.PROTECT, related_name="revision_out", verbose_name=_("revised from"))
    successor = models.OneToOneField(Goal, models.PROTECT, related_name="revision_in", verbose_name=_("superseded by"))
    reason = models.TextField(_("reason"))
    changes = models.JSONField(
        _("changes"), default=dict, blank=True, help_text=_("By field: its value before and after.")
    )
    abort = models.JSONField(_("aborted round"), null=True, blank=True)
    made_by = models.CharField(_("made by"), max_length=150)
    message = models.ForeignKey(Message, models.PROTECT, null=True, blank=True, related_name="revisions")
    created_at = models.DateTimeField(_("created"), default=timezone.now)

    class Meta:
        ordering = ["id"]
        verbose_name = _("revision")
        verbose_name_plural = _("revisions")

    def __str__(self) -> str:
        return f"{self.previous_id} → {self.successor_id}"


class Proposal(models.Model):
    """A revision that an agent may not make by itself; or, with no goal, a plan."""

    class State(models.TextChoices):
        WAITING = "waiting", _("Waiting")
        ACCEPTED = "accepted", _("Accepted")
        DECLINED = "declined", _("Declined")
        LAPSED = "lapsed", _("Lapsed")

    board = models.ForeignKey(Board, models.PROTECT, related_name="proposals")
    goal = models.ForeignKey(Goal, models.PROTECT, null=True, blank=True, related_name="proposals")
    arguments = models.JSONField(help_text="The goal tool's arguments, with the reason.")
    changes = models.JSONField(help_text="By field: its value before and after.")
    cause = models.CharField(max_length=200, help_text="Why it needs a person.")
    proposed_by = models.CharField(max_length=150)
    by_agent_token = models.BooleanField(default=False, db_default=False, help_text="Then `proposed_by` is its owner.")
    state = models.CharField(max_length=10, choices=State, default=State.WAITING)
    decided_by = models.CharField(max_length=150, blank=True)
    decision_reason = models.TextField(blank=True)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"proposal {self.pk} for {self.goal_id or 'a plan'}"

    @property
    def is_plan(self) -> bool:
        return self.goal_id is None
