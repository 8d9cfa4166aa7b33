"""The tools that exist for an organisation's agents, before the gate has its say."""

from gate.tools import BUILTIN_TOOLS, Tool


def tools_of(organisation_id: int) -> dict[str, Tool]:
    return dict(BUILTIN_TOOLS)


def tools_for_round(organisation_id: int, *, read_only: bool) -> dict[str, Tool]:
    return dict(BUILTIN_TOOLS)
