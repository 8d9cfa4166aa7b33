from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from cybernetics.models import Board
from goals.models.goals import Lineage
from goals.models.rounds import Round


class Delivery(models.Model):
    """A lineage's branch in a repository, and its pull request."""

    class State(models.TextChoices):
        PENDING = "pending", _("To be pushed")
        PUSHED = "pushed", _("Pushed")
        OPEN = "open", _("Open")
        MERGED = "merged", _("Merged")
        CLOSED = "closed", _("Closed")
        FAILED = "failed", _("Not delivered")

    lineage = models.OneToOneField(Lineage, models.PROTECT, primary_key=True, related_name="delivery")
    board = models.ForeignKey(Board, models.PROTECT, related_name="deliveries")
    branch = models.CharField(max_length=200)

    # The commits that the lineage's copy rests on. They differ once people push to either branch, merge or rewrite it.
    #   base      its files are the copy's without the work, and the next commit is built on its tree
    #   start     the newest commit of the followed branch that the copy has taken in
    #   tip       the newest commit of our own branch, which is the next commit's parent
    #   pushed    the newest commit of our own branch that has reached the remote
    #   squashed  our commit that the followed branch merged, until the copy has taken in that merge
    base = models.CharField(max_length=64, blank=True)
    start = models.CharField(max_length=64, blank=True)
    tip = models.CharField(max_length=64, blank=True)
    pushed = models.CharField(max_length=64, blank=True)
    squashed = models.CharField(max_length=64, blank=True)

    # The latest met round's work, which may never be delivered.
    result = models.CharField(max_length=64, blank=True)
    result_round = models.ForeignKey(Round, models.PROTECT, null=True, blank=True, related_name="+")
    ci_files = models.JSONField(default=list, blank=True, help_text="The CI definitions that it changes.")
    secret_files = models.JSONField(default=list, blank=True, help_text="The files that it puts a known secret in.")

    # What is to be delivered, or has been.
    state = models.CharField(max_length=10, choices=State, blank=True, db_index=True)
    commit = models.CharField(max_length=64, blank=True)
    round = models.ForeignKey(Round, models.PROTECT, null=True, blank=True, related_name="+")
    error = models.TextField(blank=True)
    changed_at = models.DateTimeField(default=timezone.now)
    foreign = models.CharField(max_length=64, blank=True, help_text="Where someone else has moved the branch since.")

    # On the forge.
    number = models.PositiveIntegerField(null=True, blank=True, help_text="Of its pull request, until that is merged.")
    url = models.TextField(blank=True)
    jobs = models.JSONField(default=list, blank=True)
    reviews = models.JSONField(default=list, blank=True)
    handled = models.JSONField(default=list, blank=True, help_text="The feedback that is dealt with.")
    issue = models.PositiveIntegerField(null=True, blank=True, help_text="The issue that it was made from.")
    issue_url = models.TextField(blank=True, default="", db_default="")
    labelled_at = models.DateTimeField(default=timezone.now, help_text="When its issue was last handed over.")
    is_handed_over = models.BooleanField(default=False, help_text="Until its issue is withdrawn, or its work merged.")
    told_at = models.DateTimeField(default=timezone.now, help_text="The last change that the forge has been told of.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["board", "issue"], name="one_goal_per_issue")]
        verbose_name_plural = "deliveries"

    def __str__(self) -> str:
        return self.branch

    def change(self, **fields: object) -> None:
        """Under the lock. Only these fields, since a round and a look at the repository each write their own."""
        for name, value in fields.items():
            setattr(self, name, value)
        self.save(update_fields=fields)

    def mark_handled(self, *keys: str) -> None:
        """Under the lock."""
        self.change(handled=list(dict.fromkeys([*self.handled, *keys])))
