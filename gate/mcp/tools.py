"""An MCP server's tool, as the agent loop sees it."""

from typing import Any

from django.db.models import QuerySet

from cybernetics.config import Settings, settings_of
from cybernetics.errors import Alive
from cybernetics.masking import Masker
from gate.mcp.models import McpTool
from gate.mcp.schemas import Offer
from gate.mcp.servers import note_health
from gate.sandbox import Access, Site
from gate.sandbox.output import Output
from gate.tools.base import Tool, ToolError, require_approval


def usable(organisation_id: int) -> QuerySet[McpTool]:
    tools = McpTool.objects.filter(server__organisation_id=organisation_id, server__enabled=True)
    return tools.exclude(policy=McpTool.Policy.DENY).select_related("server")


def closed_to_the_session_agent(organisation_id: int, settings: Settings) -> set[str]:
    """The tools that ask a person first, and that no allowlist names. See `SessionTool`."""
    asking = usable(organisation_id).filter(policy=McpTool.Policy.ASK).values_list("name", flat=True)
    return set(asking) - {*settings.gate_allowlist, *settings.gate_allowlist_extra}


class RemoteTool(Tool):
    def __init__(self, row: McpTool) -> None:
        self.name = row.name
        self.offer = Offer(row.schema)
        self.description = row.description + self.offer.rules
        self.schema = self.offer.schema
        self.changes = not row.read_only
        self.organisation_id = row.server.organisation_id

    def parse(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Leaves the checking to the server: its schema may hold patterns and references that we should not follow."""
        return arguments

    def needs(self, parsed: dict[str, Any], site: Site) -> Access:
        return self._approval(self._current())

    def run(self, parsed: dict[str, Any], site: Site, *, access: Access, alive: Alive) -> str:
        from gate.mcp import client  # its library would slow every `run`, and most use no MCP tool

        row = self._current()
        require_approval(self._approval(row), access)
        try:
            result = client.call_tool(row.server, row.remote_name, self.offer.as_listed(parsed), alive=alive)
        except client.ServerDown as down:
            note_health(row.server, str(down))
            outcome = "The call's outcome is unknown." if down.sent else "The call was not made."
            raise ToolError(f"The MCP server {row.server} is down: {down}\n{outcome}") from None
        note_health(row.server, "")
        site.resolved.prepare()
        output = Output(site.resolved.outputs, site.masker)
        output.write(Masker.of(self.organisation_id).clean(client.as_text(result)).encode())
        if result.is_error:
            raise ToolError(output.text())
        return output.text()

    def _current(self) -> McpTool:
        """The tool as it is stored now, since an admin may have changed it after the model was offered it."""
        row = usable(self.organisation_id).filter(name=self.name).first()
        if row is None or not (self.changes or row.read_only):
            raise ToolError(f"An admin has withdrawn the tool {self.name}.")
        return row

    def _approval(self, row: McpTool) -> Access:
        return Access(tools=(self.name,)) if row.policy == McpTool.Policy.ASK else Access()


class SessionTool(RemoteTool):
    """The session agent cannot wait for a person, so naming the tool in the gate's allowlist is its approval."""

    def _approval(self, row: McpTool) -> Access:
        settings = settings_of(self.organisation_id)
        listed = self.name in settings.gate_allowlist + settings.gate_allowlist_extra
        return Access() if listed else super()._approval(row)
