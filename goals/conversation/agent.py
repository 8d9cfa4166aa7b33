"""The session agent. The hard gate has two layers here: a gated tool is withheld, and is refused if called anyway."""

from django.db.models import Q

from cybernetics import llm
from cybernetics.access import Actor
from cybernetics.audit import live, record
from cybernetics.config import Settings
from cybernetics.models import OutsideAgent
from gate import policy
from gate.catalogue import tools_of
from gate.sandbox import Mode
from gate.tools import BUILTIN_TOOLS, Tool
from gate.workspace import attachments_of, site_of
from goals.actions.messages import add_message
from goals.agents.agent import Agent
from goals.agents.context import Context
from goals.agents.loop import run_agent
from goals.agents.prompts import prompt
from goals.agents.transcript import Transcript
from goals.conversation.tools import SESSION_AGENT, AskUserQuestion, GoalTool, Writing
from goals.models import AgentRun, Message, Round, Step
from goals.models.conversation import FOR_THE_AGENT

MESSAGES_PER_TURN = 50
NOTICES_TO_CATCH_UP_ON = 10


def converse(context: Context) -> None:
    """Answers the messages that wait, or goes on with the answer that a crash broke off."""
    board, kind = context.board, AgentRun.Agent.SESSION
    with context.lease.writing():
        run, new = board.runs.get_or_create(agent=kind, state=AgentRun.State.OPEN)
        transcript = Transcript(context, run, Step.objects.filter(run__board=board, run__agent=kind))
        if new:
            transcript.close_unanswered()
            _take_messages(transcript)

    def take_inserted_messages(settings: Settings) -> None:
        board.refresh_from_db(fields=["control_override"])
        if settings.control_mode(board) and settings.input_policy == "insert":
            with context.lease.writing():
                _take_messages(transcript)

    def refuse_if_gated(call: llm.ToolCall) -> bool:
        settings = context.settings  # the gate may have closed while the model was thinking
        if policy.permits(settings, call.name):
            return False
        if call.name not in (AskUserQuestion.name, *tools_of(board.organisation_id)):
            return False
        with context.lease.writing():
            record(board, "gate.refused", {"tool": call.name, "gateMode": settings.gate_mode}, actor=SESSION_AGENT)
            refusal = f"The hard gate refuses {call.name}. Hand the work to a goal, with {settings.tool_name}."
            transcript.answer(call, refusal, error=True)
        return True

    def show_draft(text: str) -> None:
        live.push(live.board_group(board.pk), {"type": "draft", "runId": run.pk, "text": context.masker.clean(text)})

    def post(reply: llm.Reply) -> None:
        if text := context.masker.clean(reply.text).strip():
            add_message(board, Message.Kind.AGENT, text, actor=SESSION_AGENT, run=run)

    agent = Agent(
        name=SESSION_AGENT.name,
        site=site_of(board, folder=board.workspace, private=board.data_folder / "session", mode=Mode.WRITE),
        max_requests=50,
        instructions=lambda settings: _instructions(context, settings),
        tools=lambda settings: _tools(context, run, settings),
        refuses=refuse_if_gated,
        ending_tool=AskUserQuestion.name,
        before_request=take_inserted_messages,
        on_text=show_draft,
        on_reply=post,
    )
    run_agent(agent, transcript)


def _instructions(context: Context, settings: Settings) -> str:
    existing = tools_of(context.board.organisation_id)
    changing = [name for name, tool in existing.items() if tool.changes]
    return prompt(
        "session",
        workspace=context.board.workspace,
        tool=settings.tool_name,
        outside_agents=OutsideAgent.names(),
        auto_confirm=context.board.auto_confirm,
        standing_checks=context.board.standing_checks,
        routes=settings.implicit_trigger,
        control_mode=settings.control_mode(context.board),
        gate=policy.strength(settings, changing),
        gated=[name for name in existing if not policy.permits(settings, name)],
        changing=[name for name in changing if policy.permits(settings, name)],
    )


def _tools(context: Context, run: AgentRun, settings: Settings) -> dict[str, Tool]:
    # With a person's message behind it, the agent may do what that person asks: resume and revise.
    message = run.messages.filter(kind=Message.Kind.PERSON).select_related("author").last()
    actor = Actor("agent", SESSION_AGENT.name, user=message.author, message_id=message.pk) if message else SESSION_AGENT
    own = [AskUserQuestion(context, actor, run), GoalTool(settings.tool_name, context, actor, run)]
    tools = tools_of(context.board.organisation_id) | {tool.name: tool for tool in own}
    tools |= {name: Writing(tool, context, run) for name, tool in BUILTIN_TOOLS.items() if tool.changes}
    return {name: tool for name, tool in tools.items() if policy.permits(settings, name)}


def _take_messages(transcript: Transcript) -> None:
    """Adds those that wait for the agent, and the latest of the notices that were only shown since it last read."""
    board = transcript.context.board
    read = board.messages.filter(kind__in=[Message.Kind.PERSON, Message.Kind.NOTICE], run__isnull=False).last()
    shown = board.messages.filter(kind=Message.Kind.NOTICE, pk__gt=read.pk if read else 0).order_by("-id")
    missed = Q(pk__in=shown.values("pk")[:NOTICES_TO_CATCH_UP_ON])
    for message in board.messages.filter(FOR_THE_AGENT | missed).select_related("author")[:MESSAGES_PER_TURN]:
        paused = Round.objects.filter(goal=message.goal_id, decision__isnull=False).only("report", "verdict", "proof")
        files = [attachments_of(board) / path for path in message.attachments]
        text = prompt("session_input", message=message, files=files, round=message.goal_id and paused.last())
        transcript.add(llm.UserText(text=text))
        Message.objects.filter(pk=message.pk).update(waiting=False, run=transcript.run)
