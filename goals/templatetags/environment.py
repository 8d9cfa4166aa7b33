from typing import Any

from django import template

from cybernetics.models import Board
from gate.sandbox.hosts import covers
from gate.workspace import environment_of, why_no_proxy
from goals.models import Round

register = template.Library()


@register.simple_tag
def refused_hosts(board: Board, round: Round) -> dict[str, Any]:
    """Each with whether the board allows it by now."""
    environment = environment_of(board)
    hosts = [(host, environment.network or covers(environment.hosts, host)) for host in round.refused_hosts]
    return {"hosts": hosts, "problem": why_no_proxy(board)}
