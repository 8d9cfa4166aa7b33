from django.http import HttpResponse

from cybernetics import envelopes
from cybernetics.access import get_organisation
from cybernetics.actions.keys import public_key_of
from cybernetics.config import CamelModel
from goals.api.base import Request, new_router, replies
from goals.evidence import evidence_of
from goals.lookups import get_goal

router = new_router("evidence")


class Key(CamelModel):
    public_key: str


@router.get("/goals/{goalId}/evidence", response=replies(envelopes.Envelope))
def read_evidence(request: Request, goalId: str) -> HttpResponse:
    """For a met or confirmed goal: a DSSE envelope around an in-toto Statement v1, signed with Ed25519."""
    envelope = evidence_of(get_goal(request.auth, goalId), request.auth)
    return HttpResponse(envelopes.as_file(envelope), content_type="application/json")


@router.get("/orgs/{slug}/key", response=replies(Key))
def read_key(request: Request, slug: str) -> Key:
    """The public key that verifies the organisation's evidence, as PEM."""
    return Key(public_key=public_key_of(get_organisation(request.auth, slug), actor=request.auth))
