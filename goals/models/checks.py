"""What measures a goal and is kept apart from it, since it is large, or is not for agents."""

from django.db import models
from django.utils.translation import gettext_lazy as _

from goals.models.goals import Goal, Lineage


class HiddenCheck(models.Model):
    """Only people set and see it. No projection of a goal or a round reads this table."""

    goal = models.ForeignKey(Goal, models.PROTECT, related_name="hidden_checks")
    command = models.TextField()
    files = models.JSONField(default=dict, blank=True, help_text="Text by path, laid over the view that it runs on.")
    baseline = models.JSONField(null=True, blank=True, help_text="Its result on the latest round's base.")
    result = models.JSONField(null=True, blank=True, help_text="Of its latest run after a round, with that `round`.")

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"hidden check {self.pk} of {self.goal_id}"


class Exam(models.Model):
    """The examiner's hidden check for one objective of a lineage. Only people see it."""

    class Outcome(models.TextChoices):
        NONE = "none", _("No exam")
        PASSED = "passed", _("Passed the exam")
        FAILED = "failed", _("Failed the exam")
        SET_ASIDE = "set-aside", _("Exam set aside")

    goal = models.ForeignKey(Goal, models.PROTECT, related_name="+")
    command = models.TextField(blank=True)
    files = models.JSONField(default=dict, blank=True, help_text="Text by path. Empty if the examiner wrote none.")
    result = models.JSONField(null=True, blank=True, help_text="Of its latest run.")
    outcome = models.CharField(max_length=10, choices=Outcome, default=Outcome.NONE)
    reason = models.TextField(blank=True, help_text="It may quote the exam.")

    def __str__(self) -> str:
        return f"exam {self.pk}"

    @classmethod
    def of(cls, goal: Goal) -> "Exam | None":
        return Exam.objects.filter(goal__lineage=goal.lineage_id, goal__objective=goal.objective).first()


class CheckRun(models.Model):
    """A run that the proof engine keeps. It may be a hidden check's, so nothing shows this table."""

    lineage = models.ForeignKey(Lineage, models.PROTECT, related_name="check_runs", db_index=False)
    key = models.CharField(max_length=100, help_text="A hash of its files, command and environment.")
    run = models.JSONField(help_text="A `gate.proof.running.Run`.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["lineage", "key"], name="check_run_kept_once")]

    def __str__(self) -> str:
        return f"check run {self.pk}"
