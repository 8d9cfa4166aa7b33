from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from cybernetics.models import Board, Leased
from goals.models.goals import Lineage


class PullProofs(models.Manager["PullProof"]):
    def wanted(self) -> models.QuerySet["PullProof"]:
        """Those of open pull requests, on boards that have the setting on."""
        return self.filter(is_open=True, board__repository__prove_pull_requests=True)


class PullProof(Leased):
    """The proof of someone's pull request at one commit. The next replaces the row, which ends its worker's lease."""

    class State(models.TextChoices):
        WAITING = "waiting", _("Waits for a writer to ask")
        QUEUED = "queued", _("Queued")
        RUNNING = "running", _("Running")
        PASS = "pass", _("Passes")
        REVIEW = "review", _("Passes only with changed tests")
        FAIL = "fail", _("Fails")
        UNPROVED = "unproved", _("Could not be proved")

    board = models.ForeignKey(Board, models.PROTECT, related_name="pull_proofs")
    number = models.PositiveIntegerField()
    url = models.TextField()
    title = models.TextField()
    author = models.TextField()
    is_open = models.BooleanField(default=True)
    head = models.CharField(max_length=64)
    from_outside = models.BooleanField(help_text="Someone without write access may have written its code.")

    state = models.CharField(max_length=10, choices=State, db_index=True)
    queued_at = models.DateTimeField(default=timezone.now)
    status = models.CharField(max_length=10, default="pending", help_text="The state of the commit's status.")
    summary = models.TextField(blank=True, help_text="The result in a line.")
    report = models.TextField(blank=True, help_text="The result as Markdown.")

    told = models.TextField(blank=True, help_text="The description of the status that the commit was last given.")
    is_read = models.BooleanField(default=False, help_text="Any command that is not handled is newer than the head.")
    handled = models.JSONField(default=list, blank=True, help_text="The comments whose commands are dealt with.")
    lineage = models.ForeignKey(Lineage, models.PROTECT, null=True, blank=True, related_name="+")

    objects = PullProofs()

    class Meta:
        ordering = ["-number"]
        constraints = [models.UniqueConstraint(fields=["board", "number"], name="one_proof_per_pull_request")]

    def __str__(self) -> str:
        return f"the proof of {self.url}"

    @property
    def is_under_way(self) -> bool:
        return self.state in (self.State.QUEUED, self.State.RUNNING)

    @property
    def facts(self) -> dict[str, object]:
        """What its events say of it."""
        return {"number": self.number, "url": self.url, "commit": self.head}
