"""What measures a goal and is kept apart from it, since it is large, or is not for agents."""

from django.db import models

from goals.models.goals import Goal


class HiddenCheck(models.Model):
    """Only people set and see it. No projection of a goal or a round reads this table."""

    goal = models.ForeignKey(Goal, models.PROTECT, related_name="hidden_checks")
    command = models.TextField()
    files = models.JSONField(default=dict, blank=True, help_text="Text by path, laid over the view that it runs on.")
    result = models.JSONField(null=True, blank=True, help_text="Of its latest run after a round, with that `round`.")

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"hidden check {self.pk} of {self.goal_id}"


class Baseline(models.Model):
    """One check's run on the files without the lineage's work, with every test that it reported."""

    goal = models.ForeignKey(Goal, models.PROTECT, related_name="baselines")
    command = models.TextField(blank=True)
    hidden_check = models.OneToOneField(HiddenCheck, models.PROTECT, null=True, blank=True, related_name="baseline")
    tree = models.CharField(max_length=40, blank=True)
    run = models.JSONField(help_text="A `goals.checks.running.Run`.")

    def __str__(self) -> str:
        return f"baseline {self.pk} of {self.goal_id}"
