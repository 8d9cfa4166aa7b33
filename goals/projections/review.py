"""What a person needs in order to decide on a goal's latest round: to confirm it, or to allow its changes to tests."""

from django.utils.functional import cached_property

from cybernetics.access import Actor
from gate.proof import words
from gate.proof.results import Proof
from goals.actions.allow import has_changes_to_allow
from goals.models import Goal, PauseReason, Round, Status
from goals.projections import inbox
from goals.projections.goals import proof_json
from goals.projections.shapes import Json


def next_to_review(goal: Goal, actor: Actor, skipped: int) -> Json | None:
    """Returns the met goal after this one in the person's inbox, or None if no other waits.

    A goal that was decided has left the inbox, so its place is known only from how many the person has `skipped`.
    """
    assert actor.user
    met = inbox._met_goals(inbox.boards_deciding(actor.user))
    titles = dict(met.values_list("pk", "title")[: skipped + inbox.MOST_COUNTED + 2])
    others = [pk for pk in titles if pk != goal.pk]
    if not others:
        return None
    place = list(titles).index(goal.pk) if goal.pk in titles else skipped
    pk = others[place if place < len(others) else 0]
    return {"pk": pk, "title": titles[pk], "skipped": list(titles).index(pk), "count": inbox.count_label(len(others))}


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
        return [change for change in self._harness if not change["allowed"]]

    @cached_property
    def lost(self) -> list[str]:
        return sorted({name for check in self.round.results for name in check.lost})

    @property
    def _harness(self) -> list[Json]:
        return list((self.round.harness or {}).get("changes", []))
