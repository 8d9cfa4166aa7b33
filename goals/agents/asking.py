"""One model call: within the budget, within the model's context, and with the one fallback."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from cybernetics import llm
from cybernetics.config import Settings
from cybernetics.jobs.connections import release_connection
from cybernetics.providers import Model
from goals import spending
from goals.agents import compaction
from goals.agents.base import Agent, OutOfBudget
from goals.agents.transcript import Transcript
from goals.models import Step

# Past this, a longer history costs more than it helps.
LARGEST_WINDOW = 200_000
HISTORY_SHARE = 0.7
MOST_SHRINKS = 3


def ask(agent: Agent, transcript: Transcript, settings: Settings) -> None:
    try:
        _ask(agent, transcript, settings, agent.model(settings))
    except llm.ModelUnavailable as error:
        if not agent.fall_back(error, settings):
            raise


def _ask(agent: Agent, transcript: Transcript, settings: Settings, model: Model) -> None:
    tools = [llm.ToolSpec(tool.name, tool.description, tool.schema) for tool in agent.tools(settings).values()]
    tools += [agent.result_tool] if agent.result_tool else []
    frame = llm.Prompt(agent.instructions(settings), [], tools, must_call=agent.must_call)
    window = min(model.context_tokens, transcript.learnt_window or LARGEST_WINDOW)
    for shrinks in range(MOST_SHRINKS + 1):
        frame = replace(frame, max_output_tokens=min(settings.max_output_tokens, max(window // 4, 1024)))
        try:
            _make_room(agent, transcript, settings, model, frame, int(window * HISTORY_SHARE))
            prompt = replace(frame, messages=transcript.messages())
            reply, spent = _call(agent, transcript, settings, model, prompt, agent.on_text(transcript))
            break
        except llm.ContextTooLong:
            if shrinks == MOST_SHRINKS:
                raise
            # The window that we assumed was too large, as it often is for a local server.
            sent = llm.estimate_tokens(replace(frame, messages=transcript.messages()))
            window = transcript.learnt_window = min(sent, int(window * HISTORY_SHARE))
    with agent.work.lease.writing():
        transcript.add(reply, **spent)
        agent.on_reply(transcript, reply)


def _make_room(
    agent: Agent, transcript: Transcript, settings: Settings, model: Model, frame: llm.Prompt, limit: int
) -> None:
    plan = compaction.plan(transcript, frame, limit)
    if plan and not plan.to_summarise:
        transcript.store(Step.Kind.CLEARED, {"through": plan.through})
    elif plan and plan.to_summarise:
        reply, spent = _call(agent, transcript, settings, model, plan.to_summarise, None)
        text = f"{agent.reminder()}\n\nWhat has happened so far, in summary:\n{reply.text}".strip()
        transcript.store(Step.Kind.SUMMARY, {"through": plan.through, "text": text}, **spent)


def _call(
    agent: Agent,
    transcript: Transcript,
    settings: Settings,
    model: Model,
    prompt: llm.Prompt,
    on_text: Callable[[str], None] | None,
) -> tuple[llm.Reply, dict[str, Any]]:
    work = agent.work
    if agent.lineage:
        spending.refresh_budget(agent.lineage)
    if shortfall := spending.shortfall(work.board, agent.lineage, settings, model):
        raise OutOfBudget(shortfall)
    transcript.use_model(model.name)
    prompt = replace(prompt, instructions=work.masker.clean(prompt.instructions))
    release_connection()
    began = time.monotonic()
    reply = model.complete(prompt, alive=work.lease.alive, on_text=on_text)
    return reply, {
        "requests": 1,
        "input_tokens": reply.usage.input_tokens,
        "output_tokens": reply.usage.output_tokens,
        "cache_read_tokens": reply.usage.cache_read_tokens,
        "usd": float(model.price.cost(reply.usage)) if model.price else 0,
        "unpriced_requests": 0 if model.price else 1,
        "seconds": time.monotonic() - began,
    }
