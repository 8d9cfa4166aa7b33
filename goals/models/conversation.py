from django.db import models
from django.utils import timezone

from cybernetics.models import Board, Leased, User
from goals.models.goals import Goal
from goals.models.runs import AgentRun


class Conversation(Leased):
    """A board's session agent, which takes one turn at a time. It exists once a person has written."""

    class State(models.TextChoices):
        IDLE = "idle"
        QUEUED = "queued"
        RUNNING = "running"

    board = models.OneToOneField(Board, models.PROTECT, primary_key=True, related_name="conversation")
    state = models.CharField(max_length=10, choices=State, default=State.IDLE, db_index=True)
    queued_at = models.DateTimeField(null=True, blank=True)
    unprompted_starts = models.PositiveIntegerField(default=0, help_text="Since a person last wrote.")

    def __str__(self) -> str:
        return f"conversation of {self.board_id}"


class Message(models.Model):
    """The conversation as people read it. What the model reads is the session agent's transcript."""

    class Kind(models.TextChoices):
        PERSON = "person"
        AGENT = "agent"
        QUESTION = "question"
        NOTICE = "notice"
        COMMAND = "command"
        STATUS = "status"
        ERROR = "error"

    board = models.ForeignKey(Board, models.PROTECT, related_name="messages", db_index=False)
    kind = models.CharField(max_length=10, choices=Kind)
    author = models.ForeignKey(User, models.PROTECT, null=True, blank=True, related_name="+")
    text = models.TextField()
    options = models.JSONField(default=list, blank=True, help_text="Answers that a question offers.")
    attachments = models.JSONField(default=list, blank=True, help_text="Paths under the board's attachments.")
    goal = models.ForeignKey(Goal, models.PROTECT, null=True, blank=True, related_name="+")
    waiting = models.BooleanField(default=False, help_text="For the session agent to read, or a question's answer.")
    run = models.ForeignKey(AgentRun, models.PROTECT, null=True, blank=True, related_name="messages")
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["id"]
        indexes = [
            models.Index(fields=["board", "id"], name="message_by_board"),
            models.Index(fields=["board", "kind"], condition=models.Q(waiting=True), name="message_waiting"),
        ]

    def __str__(self) -> str:
        return f"{self.kind} message {self.pk}"


FOR_THE_AGENT = models.Q(waiting=True, kind__in=[Message.Kind.PERSON, Message.Kind.NOTICE])
