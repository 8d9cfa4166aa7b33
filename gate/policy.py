"""The hard gate: which tools the session agent may have. Both of its layers ask this one pure function."""

from typing import Literal

from cybernetics.config import Settings


def permits(settings: Settings, tool: str) -> bool:
    if not settings.hard_gate or tool == settings.tool_name:
        return True
    if settings.gate_mode == "denylist":
        return tool not in settings.gated_tools
    return tool in settings.gate_allowlist or tool in settings.gate_allowlist_extra


def strength(settings: Settings, changing_tools: list[str]) -> Literal["off", "structural", "partial"]:
    """Structural: the session agent can change nothing, now or when tools are added."""
    if not settings.hard_gate:
        return "off"
    if settings.gate_mode == "denylist" or any(permits(settings, tool) for tool in changing_tools):
        return "partial"
    return "structural"
