"""Where a goal stands and where its work is, as expressions for queries of goals."""

from django.db.models import Case, Exists, F, OuterRef, Q, Subquery, TextChoices, TextField, Value, When
from django.db.models.functions import Cast
from django.db.models.lookups import Contains, In
from django.utils.translation import gettext_lazy as _

from goals.models import Delivery, Goal, PauseReason, Round, Status
from goals.reverting import UNDONE_SINCE


class Place(TextChoices):
    """Where a goal's work is. From `pending` on, it is the state of its delivery to a repository."""

    COPY = "copy", _("Not landed")
    LANDED = "landed", _("Landed")
    UNDONE = "undone", _("Undone since")
    DISCARDED = "discarded", _("Discarded")
    UNPUSHED = "unpushed", _("Not pushed")
    PENDING = "pending", _("To be pushed")
    FAILED = "failed", _("Not delivered")
    PUSHED = "pushed", _("Pushed, not merged")
    OPEN = "open", _("Waits to be merged")
    MERGED = "merged", _("Merged")
    CLOSED = "closed", _("Rejected")
    DELETED = "deleted", _("Its branch was deleted")


LATEST_ROUND = Round.objects.filter(goal=OuterRef("pk"), number=OuterRef("round_number"))
_LAST_EDIT = Round.objects.filter(goal__lineage=OuterRef("lineage"), diff__totalFiles__gt=0).order_by("-pk")[:1]
_EDITED_COPY = Subquery(_LAST_EDIT.values("copy"))
_IS_IN_ITS_COPY = Q(lineage__copy=_EDITED_COPY) & ~Q(lineage__copy="") | ~Q(lineage__shelved=[])
_IS_DELIVERED = Q(lineage__delivery__state__gt="") & (
    Q(status=Status.CONFIRMED) | Q(lineage__delivery__round__gte=Subquery(_LAST_EDIT.values("pk")))
)
# Without a forge, a deleted branch may have been squashed into the followed one, so it is not called rejected.
_HAD_ONLY_A_BRANCH = Q(lineage__delivery__state=Delivery.State.CLOSED, lineage__delivery__url="")
PLACE = Case(
    When(status=Status.SUPERSEDED, then=Value("")),
    When(UNDONE_SINCE, then=Value(Place.UNDONE)),
    When(_IS_DELIVERED & _HAD_ONLY_A_BRANCH, then=Value(Place.DELETED)),
    When(_IS_DELIVERED, then=F("lineage__delivery__state")),
    When(~Exists(_LAST_EDIT), then=Value("")),
    When(_IS_IN_ITS_COPY & Q(lineage__delivery=None), then=Value(Place.COPY)),
    When(lineage__delivery__isnull=False, then=Value(Place.UNPUSHED)),
    # Work that was done in place has "" as its copy, which every text contains.
    When(Contains(Cast("lineage__landed", TextField()), _EDITED_COPY), then=Value(Place.LANDED)),
    default=Value(Place.DISCARDED),
    output_field=TextField(),
)
"""A goal's `Place`. It is "" if the goal changed no files, or a successor has taken its work over."""


def _delivered_as(*states: Delivery.State) -> Q:
    """Selects the goals whose work is in one of these states, in a repository that their board still follows."""
    goals = Goal.objects.filter(_IS_DELIVERED, lineage__delivery__state__in=states, board__repository__isnull=False)
    return Q(pk__in=goals.values("pk"))  # found from the few deliveries, not by joining every goal of a long history


AWAITS_APPROVAL = Exists(LATEST_ROUND.filter(state=Round.State.WAITING, resume_at=None))
_OPEN = Q(status__in=[Status.PENDING, Status.RUNNING])
_MET, _CONFIRMED = Q(status=Status.MET), Q(status=Status.CONFIRMED)

# What a person has to do. No goal is in two of these.
# A goal that ran its one round waits for whoever is stepping it, which may be an agent.
PAUSED = Q(status__in=[Status.PAUSED, Status.FAILED]) & ~Q(pause_reason=PauseReason.STEPPED)
_REFUSED = _delivered_as(Delivery.State.FAILED, Delivery.State.CLOSED)
TURNED_AWAY = _MET & _REFUSED | _CONFIRMED & _delivered_as(Delivery.State.FAILED)
TO_REVIEW = _MET & ~_REFUSED
TO_MERGE = _CONFIRMED & _delivered_as(Delivery.State.OPEN, Delivery.State.PUSHED)

# A board at a glance. No goal is in two of these.
NEEDS_A_PERSON = _OPEN & Q(AWAITS_APPROVAL) | PAUSED | TURNED_AWAY | TO_REVIEW | TO_MERGE
RUNNING = _OPEN & Q(awaited__isnull=True) & ~Q(AWAITS_APPROVAL)
DONE = _CONFIRMED & Q(In(PLACE, ["", Place.LANDED, Place.MERGED]))
FILTERS = {
    "needs-you": NEEDS_A_PERSON,
    "at-work": RUNNING,
    "done": DONE,
    Status.RUNNING: RUNNING & Q(status=Status.RUNNING),
}
