from argparse import ArgumentParser
from typing import Any

from cybernetics.access import TERMINAL, get_organisation
from cybernetics.actions.members import add_member, create_token
from cybernetics.management.base import ProductCommand
from cybernetics.masking import storable
from cybernetics.models import Role, Token, User


class Command(ProductCommand):
    help = "Create a member of an organisation."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name")
        parser.add_argument("--org", required=True, metavar="SLUG")
        parser.add_argument("--role", required=True, choices=Role.values)
        parser.add_argument("--token", choices=Token.Kind.values, help="also print an API token, as the last line")

    def handle(self, *, name: str, org: str, role: str, token: str | None, **options: Any) -> None:
        organisation = get_organisation(TERMINAL, org)
        # Asked again with --token, it gives an existing member another token.
        membership = (
            organisation.memberships.filter(user=User.named(storable(name)), role=role).first() if token else None
        )
        if membership is None:
            membership = add_member(organisation, name, Role(role), actor=TERMINAL)
            self.stdout.write(f"Added {name} to {org} as {role}.")
        if token:
            self.stdout.write(create_token(membership, Token.Kind(token), actor=TERMINAL))
