"""What a person needs in order to decide on a goal's latest round: to confirm it, or to allow its changes to tests."""

from django.utils.functional import cached_property

from cybernetics.models import User
from gate.proof import words
from gate.proof.results import Proof
from goals.actions.allow import has_changes_to_allow
from goals.models import Goal, PauseReason, Round, Status
from goals.projections import inbox
from goals.projections.goals import proof_json
from goals.projections.shapes import Json
from goals.projections.standing import PLACE, Place


def next_to_review(goal: Goal, user: User) -> Json | None:
    """Returns the met goal after this one in the person's inbox, or else its first. It is None if no other waits."""
    waiting = list(inbox.results_to_review(user).values("pk", "title")[: inbox.MOST_COUNTED + 2])
    place = next((index for index, each in enumerate(waiting) if each["pk"] == goal.pk), None)
    others = waiting if place is None else waiting[place + 1 :] + waiting[:place]
    return {**others[0], "count": inbox.count_label(len(others))} if others else None


class Review:
    def __init__(self, goal: Goal, round: Round | None) -> None:
        """A goal that was imported may have no round."""
        self.goal, self.round = goal, round or Round()

    # A goal that is met

    @cached_property
    def proof(self) -> Proof | None:
        if self.goal.status not in (Status.MET, Status.CONFIRMED):
            return None
        return Proof.model_validate(proof_json(self.goal, self.round.proof))

    @cached_property
    def is_rejected(self) -> bool:
        """Its pull request was closed without a merge, or its branch was deleted."""
        met = Goal.objects.filter(pk=self.goal.pk, status=Status.MET)
        return met.values_list(PLACE, flat=True).first() in (Place.CLOSED, Place.DELETED)

    @property
    def reasons(self) -> list[str]:
        """New tests that show nothing, and known failures, are named among the things to look at."""
        assert self.proof
        named = tuple(each.partition("{")[0] for each in (words.IDLE, words.SKIPPED, words.KNOWN_FAILURES))
        return [reason for reason in self.proof.reasons if not reason.startswith(named)] or self.proof.reasons

    @cached_property
    def known_failures(self) -> list[str]:
        return sorted({name for check in self.round.results for name in check.still_failing})

    @cached_property
    def fixed(self) -> list[str]:
        """From red to green: tests, or the check itself where it names none."""
        turned = [check for check in self.round.results if check.failed_before or check.fixed]
        return list(dict.fromkeys(name for check in turned for name in check.fixed or [check.command]))

    @cached_property
    def changed_harness(self) -> list[str]:
        """Those that the map does not show: all of them where there is none."""
        mapped = {part.path for part in self.proof.parts} if self.proof else ()
        return [change.path for change in self.round.found_harness.to_read if change.path not in mapped]

    @cached_property
    def missing_artifacts(self) -> list[str]:
        return [each["path"] for each in self.round.artifacts if each["exists"] is False]

    @cached_property
    def pictured(self) -> Round | None:
        """The latest round with screenshots, unless the work has gone on since."""
        for round in self.goal.rounds.only("board", "goal", "number", "kind").order_by("-number"):
            if round.screenshots:
                return round
            if round.kind == Round.Kind.WORK:
                break
        return None

    # A goal that paused

    @cached_property
    def can_be_allowed(self) -> bool:
        return self.goal.status == Status.PAUSED and has_changes_to_allow(self.round)

    @property
    def asks(self) -> bool:
        """Nothing else stands in the way."""
        asked = self.goal.pause_reason == PauseReason.HUMAN_INPUT and (self.round.harness or {}).get("asks")
        return bool(asked) and self.can_be_allowed

    @cached_property
    def unallowed(self) -> list[Json]:
        return [change for change in (self.round.harness or {}).get("changes", ()) if not change["allowed"]]

    @cached_property
    def lost(self) -> list[str]:
        return sorted({name for check in self.round.results for name in check.lost})
