"""Signing in, and the pages of an organisation: members, invitations and tokens."""
