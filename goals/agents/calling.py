"""The only route from a model's call to a tool."""

import time
from typing import Any

from cybernetics import llm
from cybernetics.config import Settings
from cybernetics.errors import Interrupted
from cybernetics.jobs.connections import release_connection
from gate.tools import BUILTIN_TOOLS, Tool, ToolError
from goals.agents.base import Agent
from goals.agents.schemas import arguments_of, parsed_as
from goals.agents.transcript import UNKNOWN, Transcript
from goals.control import stalls
from goals.models import Step

WARN_AT_REPETITIONS = 3
MOST_REPETITIONS = 6
REPEATING = "\n\n[You keep making the same calls and getting the same results. Try something else, or finish.]"
CUT_OFF = " Your reply was cut off at the limit on output; send less at a time."


def answer_next(agent: Agent, transcript: Transcript, calls: list[llm.ToolCall], settings: Settings) -> None:
    result_name = agent.result_tool.name if agent.result_tool else None
    # Handing in ends the run, so what was sent along with it goes first.
    call = min(calls, key=lambda call: call.name == result_name)
    if call.id in transcript.started:
        transcript.answer(call, UNKNOWN, error=True)
        return
    tools = {} if call.name == result_name else agent.tools(settings)
    if call.name != result_name and call.name not in tools:
        _refuse(agent, transcript, call, [*tools, *filter(None, [result_name])], settings)
        return
    try:
        arguments = agent.work.masker.clean(arguments_of(call))
        if call.name == result_name:
            _hand_in(agent, transcript, call, arguments)
            return
        parsed = tools[call.name].parse(arguments)
    except ToolError as error:
        transcript.answer(call, f"{error}{CUT_OFF * _was_cut_off(transcript)}", error=True, mistake=True)
        return
    _run(agent, transcript, call, tools[call.name], parsed, arguments)


def repetitions(transcript: Transcript) -> int:
    recent = [message for _step, message in transcript.own()[-4 * MOST_REPETITIONS * stalls.LONGEST_CYCLE :]]
    asked = {call.id: call.arguments for message in recent if isinstance(message, llm.Reply) for call in message.calls}
    results = (message for message in recent if isinstance(message, llm.ToolResult))
    return stalls.repetitions(
        [(result.name, asked.get(result.call_id), result.content.removesuffix(REPEATING)) for result in results]
    )


def _refuse(agent: Agent, transcript: Transcript, call: llm.ToolCall, offered: list[str], settings: Settings) -> None:
    with agent.work.lease.writing():
        try:
            agent.on_missing_tool(call.name, settings)
        except ToolError as refusal:
            transcript.answer(call, str(refusal), error=True)
        else:
            text = f"There is no tool “{call.name}”. You have: {', '.join(offered)}."
            transcript.answer(call, text, error=True, mistake=True)


def _hand_in(agent: Agent, transcript: Transcript, call: llm.ToolCall, arguments: dict[str, Any]) -> None:
    result = parsed_as(agent.result_shape, arguments)
    with agent.work.lease.writing():
        transcript.answer(call, "Received.")
        transcript.finish(result.model_dump(exclude_none=True))


def _run(
    agent: Agent, transcript: Transcript, call: llm.ToolCall, tool: Tool, parsed: Any, arguments: dict[str, Any]
) -> None:
    began, failed = time.monotonic(), False
    try:
        if needed := tool.needs(parsed, agent.site):
            agent.obtain(needed, call, arguments)
        # Reading a file twice harms nothing, so only that goes unannounced.
        if tool.changes or tool.name not in BUILTIN_TOOLS:
            subject = next((value for value in arguments.values() if isinstance(value, str)), "")
            transcript.store(Step.Kind.STARTED, {"call_id": call.id}, activity=f"{tool.name} {subject}")
        release_connection()
        if not agent.work.lease.alive():  # it may have been frozen since, and the work be another worker's by now
            raise Interrupted
        content = agent.run_tool(tool, parsed, needed)
    except ToolError as error:
        content, failed = str(error), True
    warning = REPEATING * (repetitions(transcript) >= WARN_AT_REPETITIONS)
    transcript.answer(call, content + warning, error=failed, seconds=time.monotonic() - began)


def _was_cut_off(transcript: Transcript) -> bool:
    return next(message.truncated for _step, message in reversed(transcript.entries) if isinstance(message, llm.Reply))
