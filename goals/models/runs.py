from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from cybernetics.models import Board
from goals.models.rounds import Round


class AgentRun(models.Model):
    """One agent's work in a round, or one turn of the session agent. All spending is summed from these."""

    class Agent(models.TextChoices):
        SESSION = "session", _("Session agent")
        TASK = "task", _("Task agent")
        VERIFY = "verify", _("Verifier")
        TRIAGE = "triage", _("Triage")
        EXAM = "exam", _("Examiner")
        RULING = "ruling", _("Verifier, on the exam")

    SEE_THE_EXAM = (Agent.EXAM, Agent.RULING)
    """What these do is shown only to people."""

    class State(models.TextChoices):
        OPEN = "open", _("Open")
        DONE = "done", _("Done")
        FAILED = "failed", _("Failed")
        STOPPED = "stopped", _("Stopped")

    board = models.ForeignKey(Board, models.PROTECT, related_name="runs", db_index=False)
    round = models.ForeignKey(Round, models.PROTECT, null=True, blank=True, related_name="runs", db_index=False)
    agent = models.CharField(max_length=10, choices=Agent)
    outside = models.CharField(max_length=64, blank=True, default="", db_default="", help_text="If it was not ours.")
    state = models.CharField(max_length=10, choices=State, default=State.OPEN)
    model = models.CharField(max_length=265, blank=True)
    session = models.TextField(blank=True, db_default="", default="", help_text="An outside agent's name for it.")
    activity = models.CharField(max_length=200, blank=True, help_text="Its current step, in a few words.")
    output = models.JSONField(null=True, blank=True, help_text="Its result, as the model gave it.")

    requests = models.PositiveIntegerField(default=0)
    input_tokens = models.PositiveBigIntegerField(default=0)
    output_tokens = models.PositiveBigIntegerField(default=0)
    cache_read_tokens = models.PositiveBigIntegerField(default=0)
    usd = models.FloatField(default=0)
    unpriced_requests = models.PositiveIntegerField(default=0)
    seconds = models.FloatField(default=0, help_text="Spent in model calls and tools; waiting does not count.")

    started_at = models.DateTimeField(default=timezone.now)
    finished_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        ordering = ["id"]
        constraints = [models.UniqueConstraint(fields=["round", "agent"], name="one_run_per_agent")]
        indexes = [
            models.Index(fields=["board", "agent", "id"], name="run_by_agent"),
            models.Index(fields=["board", "started_at"], name="run_by_time"),
        ]

    def __str__(self) -> str:
        return f"{self.agent} run {self.pk}"

    @property
    def label(self) -> str:
        return f"{self.get_agent_display()} ({self.outside})" if self.outside else self.get_agent_display()


class Step(models.Model):
    """One entry of a transcript, stored once. `goals.agents.transcript` gives the format."""

    FORMAT = 1

    class Kind(models.TextChoices):
        USER = "user"
        REPLY = "reply"
        STARTED = "started"
        RESULT = "result"
        CLEARED = "cleared"
        SUMMARY = "summary"

    run = models.ForeignKey(AgentRun, models.CASCADE, related_name="steps")
    kind = models.CharField(max_length=10, choices=Kind)
    format = models.PositiveSmallIntegerField(default=FORMAT)
    data = models.JSONField()
    at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"{self.kind} step {self.pk}"
