"""Importing a module registers its pages with Django admin."""

import relay.admin.decisions  # noqa: F401
