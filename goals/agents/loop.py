"""An agent's steps. Each pass takes one and stores it, so the loop can stop, and go on in any worker."""

import base64
import json
import time
from dataclasses import replace
from functools import partial
from typing import Any

from cybernetics import llm
from cybernetics.config import Settings
from cybernetics.errors import Interrupted
from cybernetics.jobs.connections import release_connection
from cybernetics.providers import Model
from gate.sandbox import lasting
from gate.tools import BUILTIN_TOOLS, Picture, Tool, ToolError, parsed_as, schema_of
from goals import spending
from goals.agents import compaction
from goals.agents.agent import Agent, AgentFailed, GoingInCircles, OutOfBudget
from goals.agents.transcript import UNKNOWN, Transcript
from goals.models import AgentRun, Step

MOST_MISTAKES = 4
WARN_AT_REPETITIONS, MOST_REPETITIONS = 3, 6
MOST_SHRINKS = 4

REPEATING = "[You keep making the same calls with the same results. Try something else, or finish. To wait, use sleep.]"
CUT_OFF = (
    "Your reply was cut off at the limit on output (maxOutputTokens), so nothing in it was run. Reason more briefly, "
    "and send less at a time: write a long file in parts."
)
NOT_FINAL = "Not received, since you sent it before seeing what your other calls gave. Read that, then send it alone."
SANDBOX_GONE = "[Your work was interrupted, and the sandbox is new: background processes and files in /tmp are gone.]"


def run_agent(agent: Agent, transcript: Transcript) -> dict[str, Any] | None:
    """Gives the result that it handed in, if it did. No process that it started outlives this."""
    context, run = transcript.context, transcript.run
    lost_its_sandbox = transcript.has_used_shell
    tools = None  # as they were last offered
    with lasting(agent.site) as site:
        agent = replace(agent, site=site)
        while run.state == AgentRun.State.OPEN:
            context.lease.before_step()
            if calls := transcript.unanswered():
                tools = tools or agent.tools(context.settings)
                _answer_a_call(agent, transcript, calls[0], tools)
            elif reply := transcript.plain_reply():
                _answer_text(agent, transcript, reply)
            elif transcript.has_just_used(agent.ending_tool):
                transcript.finish()
            else:
                _stop_if_stuck(agent, transcript)
                if lost_its_sandbox:
                    lost_its_sandbox = False
                    transcript.add_aside(SANDBOX_GONE)
                settings = context.settings
                agent.before_request(settings)
                tools = agent.tools(settings)
                try:
                    _ask(agent, transcript, settings, tools)
                except llm.ModelUnavailable as error:
                    if not context.fall_back(run.agent, error, settings):
                        raise
    output: dict[str, Any] | None = run.output
    return output


def _stop_if_stuck(agent: Agent, transcript: Transcript) -> None:
    who = f"The {transcript.run.agent} agent"
    if (times := len(transcript.mistakes)) >= MOST_MISTAKES:
        raise AgentFailed(f"{who} gave invalid output {times} times in a row. {transcript.mistakes[-1]}")
    if (times := transcript.repetitions()) >= MOST_REPETITIONS:
        raise GoingInCircles(f"{who} repeated the same calls {times} times, with the same results, and was stopped.")
    if transcript.run.requests >= agent.max_requests:
        raise GoingInCircles(f"{who} made {agent.max_requests} model calls without finishing, and was stopped.")
    if times >= WARN_AT_REPETITIONS:
        transcript.add_aside(REPEATING)


# A model call


def _ask(agent: Agent, transcript: Transcript, settings: Settings, offered: dict[str, Tool]) -> None:
    """Stores a reply; or, if the history no longer fits, a shortening of it."""
    model = transcript.context.model(transcript.run.agent, settings)
    complete = partial(_complete, transcript, settings, model)
    tools = [llm.ToolSpec(name, tool.description, tool.schema) for name, tool in offered.items()]
    if result := agent.result:
        tools.append(llm.ToolSpec(result.name, result.description, schema_of(result.shape)))
    window = transcript.fit_to(model.context_tokens)
    prompt = llm.Prompt(
        transcript.context.masker.clean(agent.instructions(settings)),
        transcript.messages(),
        tools,
        # A model that is forced to call cannot think in text first, so only one that has just slipped is.
        must_call=bool(agent.result and transcript.mistakes and not agent.may_end_in_text),
        max_output_tokens=model.output_tokens(settings, window),
        reasoning_effort=settings.reasoning_effort,
        patient=transcript.run.round_id is None,  # a round can be suspended instead
    )
    try:
        if compaction.shorten(transcript, prompt, agent.assignment, complete):
            return
        reply, spent = complete(prompt, on_text=agent.on_text)
    except llm.ContextTooLong:
        # The window that we assumed was too large, as it often is for a local server.
        if transcript.shrink_window(refused=llm.estimate_tokens(prompt)) > MOST_SHRINKS:
            raise
        return
    with transcript.context.lease.writing():
        transcript.add(reply, **spent)
        if agent.on_reply:
            agent.on_reply(reply)


def _complete(
    transcript: Transcript, settings: Settings, model: Model, prompt: llm.Prompt, **options: Any
) -> tuple[llm.Reply, dict[str, Any]]:
    """The only route to a model. Gives its reply, and what that cost."""
    context = transcript.context
    if shortfall := context.shortfall(model, settings):
        raise OutOfBudget(shortfall)
    transcript.use_model(model.name)
    release_connection()
    began = time.monotonic()

    def count_broken(usage: llm.Usage) -> None:
        transcript.update_run(spending.cost_of(model, usage))

    reply = model.complete(prompt, alive=context.lease.alive, on_broken=count_broken, **options)
    return reply, spending.cost_of(model, reply.usage) | {"seconds": time.monotonic() - began}


# Answering a reply


def _answer_text(agent: Agent, transcript: Transcript, reply: llm.Reply) -> None:
    if agent.result is None:
        if transcript.has_spoken:
            transcript.finish()
        else:
            transcript.add(llm.UserText(text="[Notice] Your reply was empty. Answer the board."), mistake=True)
    elif reply.truncated:
        transcript.add(llm.UserText(text=CUT_OFF), mistake=True)
    elif agent.may_end_in_text:
        transcript.finish()
    else:
        text = f"That reply called no tool, and nobody reads it. When you have finished, call {agent.result.name}."
        transcript.add(llm.UserText(text=text), mistake=True)


def _answer_a_call(agent: Agent, transcript: Transcript, call: llm.ToolCall, tools: dict[str, Tool]) -> None:
    reply, result = transcript.last_reply(), agent.result
    if call.id in transcript.started:
        transcript.answer(call, UNKNOWN, error=True)
        return
    try:
        if reply.truncated:  # its arguments may be valid JSON, and still be half of what was meant
            raise ToolError(CUT_OFF)
        if result and call.name == result.name:
            output = parsed_as(result.shape, _arguments(transcript, call)).model_dump(exclude_none=True)
            if any(other.name != call.name for other in reply.calls):
                transcript.answer(call, NOT_FINAL, error=True)
                return
            with transcript.context.lease.writing():
                transcript.answer(call, "Received.")
                transcript.finish(output)
            return
        if agent.refuses(call):
            return
        if call.name not in tools:
            offered = [*tools, result.name] if result else [*tools]
            raise ToolError(f"There is no tool “{call.name}”. You have: {', '.join(offered)}.")
        tool, arguments = tools[call.name], _arguments(transcript, call)
        parsed = tool.narrowed(tool.parse(arguments), transcript.room_for_result(reply))
    except ToolError as error:
        transcript.answer(call, str(error), error=True, mistake=True)
        return
    _run_tool(agent, transcript, call, tool, parsed, arguments)


def _arguments(transcript: Transcript, call: llm.ToolCall) -> dict[str, Any]:
    def refuse_constant(name: str) -> None:
        raise ValueError(f"{name} is not a JSON value")

    try:
        arguments = json.loads(call.arguments or "{}", parse_constant=refuse_constant)
    except (ValueError, RecursionError) as error:
        raise ToolError(f"The arguments are not valid JSON, so {call.name} did not run: {error}") from None
    if not isinstance(arguments, dict):
        raise ToolError(f"The arguments of {call.name} must be a JSON object.")
    return transcript.context.masker.clean(arguments)


def _run_tool(
    agent: Agent, transcript: Transcript, call: llm.ToolCall, tool: Tool, parsed: Any, arguments: dict[str, Any]
) -> None:
    """The only route to a tool."""
    context, run, began = transcript.context, transcript.run, time.monotonic()
    failed = False
    try:
        if needed := tool.needs(parsed, agent.site):
            # A server may use one call id twice, so the call is also known by its place in the run.
            place = f"{run.agent}/{run.requests}/{call.id}"
            reason = str(arguments.get("reason") or f"It wants to {needed.describe()}.")
            context.obtain(needed, call=place, agent=agent.name, tool=call.name, args=arguments, reason=reason)
        # Stored first, so that no crash makes it run twice. Only reading a file twice harms nothing.
        if tool.changes or tool.name not in BUILTIN_TOOLS:
            subject = next((value for value in arguments.values() if isinstance(value, str)), "")
            transcript.store(Step.Kind.STARTED, {"call_id": call.id}, activity=f"{tool.name} {subject}")
        release_connection()
        if not context.lease.alive():  # it may have been frozen since, and the work be another worker's by now
            raise Interrupted
        output = tool.run(parsed, agent.site, access=needed, alive=context.lease.alive)
    except ToolError as error:
        output, failed = str(error), True
    images = []
    if isinstance(output, Picture):
        images.append(llm.Image(media_type=output.media_type, data=base64.b64encode(output.data).decode()))
        output = output.text
    transcript.answer(call, output, error=failed, images=images, seconds=time.monotonic() - began)
