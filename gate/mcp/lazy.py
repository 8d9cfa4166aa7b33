"""The SDK takes as long to import as all of Django, and most processes never speak to an MCP server."""

from importlib import import_module
from typing import TYPE_CHECKING

from django.utils.functional import SimpleLazyObject

if TYPE_CHECKING:
    from mcp import types

    from gate.mcp import client, listing
else:
    types = SimpleLazyObject(lambda: import_module("mcp.types"))
    client = SimpleLazyObject(lambda: import_module("gate.mcp.client"))
    listing = SimpleLazyObject(lambda: import_module("gate.mcp.listing"))

__all__ = ["client", "listing", "types"]
