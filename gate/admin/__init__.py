"""Importing a module registers its pages with Django admin."""

import gate.acp.admin
import gate.admin.boards
import gate.admin.card.page
import gate.mcp.admin  # noqa: F401
