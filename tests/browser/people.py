"""Runs in the server's data directory, since one process is much quicker than a command for each person."""

import json
from pathlib import Path

from django.core.management import call_command
from django.test import Client

from cybernetics.access import TERMINAL
from cybernetics.actions.members import add_member, create_token
from cybernetics.actions.organisations import create_organisation

ROLES = {"admin": "admin", "member": "member", "colleague": "member", "reviewer": "reviewer"}


def set_up(slug, root):
    """Prints the admin's token, and a session for each person."""
    call_command("migrate", verbosity=0)
    organisation = create_organisation(slug, actor=TERMINAL, roots=[Path(root)])
    memberships = {name: add_member(organisation, name, role, actor=TERMINAL) for name, role in ROLES.items()}
    sessions = {}
    for name, membership in memberships.items():
        client = Client()
        client.force_login(membership.user)
        sessions[name] = client.session.session_key
    print(json.dumps({"token": create_token(memberships["admin"], "person", actor=TERMINAL), "sessions": sessions}))
