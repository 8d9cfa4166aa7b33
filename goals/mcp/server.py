"""The tools that an outside assistant gets, and how their replies and refusals reach it."""

import json
import logging
import time
from importlib.metadata import version
from typing import Any

from channels.db import database_sync_to_async
from django.core.serializers.json import DjangoJSONEncoder
from django.db.models import QuerySet
from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext
from pydantic import Field

from cybernetics import limits
from cybernetics.access import Actor, boards_of, get_board
from cybernetics.audit import live
from cybernetics.errors import Refusal
from cybernetics.masking import storable
from gate.tools import ToolError, parsed_as, schema_of
from goals import tool
from goals.inputs import Input
from goals.lookups import get_routine
from goals.models import AgentRun, Round, Routine
from goals.projections.shapes import Json
from goals.routines.actions import run_routine
from goals.routines.showing import RoutineJson, RunJson, listed

logger = logging.getLogger(__name__)

PROGRESS_SECONDS = 2
VERSION = version("cybernetics-server")
INSTRUCTIONS = (
    "Cybernetics carries out goals on a board's workspace and verifies the result. Find the board's id, then give a "
    "goal a title, an objective, a brief that needs no other context, and checks where a command can tell. If a reply "
    "is pending, call collect with waitSeconds. Confirming, approving, answering and allowing changes to the tests "
    "are for people, on the goal's page: tell your user when a goal waits for one. For a met goal, tell them "
    "its proof's summary, the parts that are neither held nor inert, which they must read, its level, the verdict's "
    "concerns and the report's leftUndone."
)
ROUTINES = (
    "Routines are goals that people have set up to start on a schedule or when called. With no arguments, lists them, "
    "each with its latest run. With run, starts one now; a watch answers `checking`, so list them again later."
)
LISTED_FIELDS = {"id", "board_id", "title", "schedule", "watch", "enabled", "next_at", "runs"}


class BoardArguments(tool.ToolArguments):
    board: str = Field(description="The id of the board.")


class RoutineArguments(Input):
    run: str | None = Field(None, description="The id of the routine to run now.")
    note: str | None = Field(None, description="With run: what the task agent should know.")


class Assistant:
    """Answers one request of an outside assistant, as the actor whose token it sent."""

    def __init__(self, actor: Actor, tool_name: str) -> None:
        self.actor, self.tool_name = actor, tool_name
        self.boards_tool_name, self.routines_tool_name = f"{tool_name[:56]}_boards", f"{tool_name[:55]}_routines"
        self.server: Server[Any] = Server(
            "cybernetics",
            version=VERSION,
            instructions=INSTRUCTIONS,
            on_list_tools=self.list_tools,
            on_call_tool=self.call_tool,
        )

    async def list_tools(self, context: ServerRequestContext[Any], params: object) -> types.ListToolsResult:
        boards = types.Tool(
            name=self.boards_tool_name,
            description=f"Lists the boards, with the ids that {self.tool_name} takes.",
            input_schema={"type": "object", "properties": {}},
            annotations=types.ToolAnnotations(read_only_hint=True),
        )
        schema = tool.schema_for_agents(BoardArguments)
        goals = types.Tool(name=self.tool_name, description=tool.DESCRIPTION, input_schema=schema)
        tools = [goals, boards]
        if await database_sync_to_async(lambda: _routines_of(self.actor).exists())():
            schema = schema_of(RoutineArguments)
            tools.append(types.Tool(name=self.routines_tool_name, description=ROUTINES, input_schema=schema))
        return types.ListToolsResult(tools=tools)

    async def call_tool(
        self, context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        if params.name not in (self.tool_name, self.boards_tool_name, self.routines_tool_name):
            raise MCPError(types.INVALID_PARAMS, f"The tools are {self.tool_name} and {self.boards_tool_name}.")
        try:
            if params.name == self.tool_name:
                reply = await self._drive(parsed_as(BoardArguments, params.arguments or {}), context)
            elif params.name == self.routines_tool_name:
                arguments = parsed_as(RoutineArguments, params.arguments or {})
                reply = await database_sync_to_async(_use_routines)(arguments, self.actor)
            else:
                reply = await database_sync_to_async(self._boards)()
        except (Refusal, ToolError) as refusal:
            return types.CallToolResult(content=[types.TextContent(text=storable(str(refusal)))], is_error=True)
        except Exception:
            # The SDK would send the exception's own words to the caller.
            logger.exception("An MCP call failed")
            raise MCPError(types.INTERNAL_ERROR, "The server failed. Its log has the cause.") from None
        text = json.dumps(reply, cls=DjangoJSONEncoder, ensure_ascii=False)
        return types.CallToolResult(content=[types.TextContent(text=text)], structured_content=json.loads(text))

    def _boards(self) -> Json:
        boards = boards_of(self.actor).filter(archived_at=None)[: limits.PAGE_ITEMS]
        return {"boards": [{"id": each.pk, "title": each.title, "workspace": str(each.workspace)} for each in boards]}

    async def _drive(self, arguments: BoardArguments, context: ServerRequestContext[Any]) -> Json:
        reply: Json = await database_sync_to_async(self._begin)(arguments)
        began = time.monotonic()
        while arguments.waits_on(reply) and (waited := time.monotonic() - began) < arguments.patience:
            this_round = reply["goalId"], reply["round"]
            doing = await database_sync_to_async(_doing)(*this_round)
            await context.session.report_progress(round(waited, 3), message=doing)
            seconds = min(PROGRESS_SECONDS, arguments.patience - waited)
            reply = await database_sync_to_async(tool.round_result)(*this_round, seconds)
            await database_sync_to_async(get_board)(self.actor, arguments.board)  # they may have been taken off it
            if live.closing.is_set():
                break
        return reply

    def _begin(self, arguments: BoardArguments) -> Json:
        # The wait for a round is ours, in slices, so that it shows progress and ends when the caller leaves.
        at_once = arguments.model_copy(update={"wait_seconds": 0})
        return tool.use_tool(get_board(self.actor, arguments.board), at_once, actor=self.actor)


def _doing(goal_id: str, number: int) -> str:
    round = Round.objects.only("state", "stage", "waits_for", "progress").get(goal_id=goal_id, number=number)
    if round.state == Round.State.RUNNING:
        runs = round.runs.filter(state=AgentRun.State.OPEN).exclude(agent__in=AgentRun.SEE_THE_EXAM)
        activity = runs.values_list("activity", flat=True).last()
        mapping = f"{round.so_far.mapped} of {round.so_far.to_map} parts mapped" if round.so_far.to_map else ""
        waiting = round.waits_for and f"waits for {round.waits_for}"
        words = [round.get_stage_display(), waiting or activity or mapping]
    else:
        words = [round.get_state_display(), round.waits_for]
    return f"{goal_id}, round {number}: {': '.join(filter(None, words))}"


def _use_routines(arguments: RoutineArguments, actor: Actor) -> Json:
    if arguments.run:
        routine = get_routine(actor, arguments.run)
        return RunJson.of(run_routine(routine, arguments.note or "", actor=actor)).model_dump()
    routines = listed(_routines_of(actor), runs=1)[: limits.PAGE_ITEMS]
    return {"routines": [RoutineJson.read(routine).model_dump(include=LISTED_FIELDS) for routine in routines]}


def _routines_of(actor: Actor) -> QuerySet[Routine]:
    return Routine.objects.filter(board__in=boards_of(actor).filter(archived_at=None))
