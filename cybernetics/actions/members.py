import secrets

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from cybernetics import limits
from cybernetics.access import Actor, Right, token_digest
from cybernetics.audit import changing, record
from cybernetics.errors import Conflict, Forbidden, Invalid
from cybernetics.masking import storable
from cybernetics.models import Membership, Organisation, Role, Token, User


def add_member(organisation: Organisation, username: str, role: Role, *, actor: Actor) -> Membership:
    """A new user has no password until they set one."""
    with changing(organisation, actor=actor, right=Right.OPERATE):
        try:
            User._meta.get_field("username").clean(username, None)
        except ValidationError as error:
            raise Invalid(" ".join(error.messages)) from None
        user = User.objects.filter(username=username).first() or User.objects.create_user(username)
        if organisation.memberships.filter(user=user).exists():
            raise Conflict(_("%(name)s is a member already.") % {"name": username})
        membership = Membership.objects.create(organisation=organisation, user=user, role=role)
        record(organisation, "member.added", {"after": {"user": username, "role": role}}, actor=actor)
    return membership


def create_token(membership: Membership, kind: Token.Kind, *, actor: Actor, name: str = "") -> str:
    """Returns the secret, which cannot be had again."""
    with changing(membership.organisation, actor=actor, right=Right.READ):
        if not (actor.is_operator or (actor.is_person and actor.user == membership.user)):
            raise Forbidden(_("You can only make tokens for yourself."))
        limits.within("name", name, limits.NAME)
        secret = f"cyb_{secrets.token_urlsafe(32)}"
        token = Token.objects.create(
            membership=membership, kind=kind, name=storable(name), prefix=secret[:12], digest=token_digest(secret)
        )
        after = {"user": membership.user.username, "kind": kind, "name": token.name, "prefix": token.prefix}
        record(membership.organisation, "token.created", {"after": after}, actor=actor)
    return secret
