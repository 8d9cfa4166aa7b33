"""The session agent, and the hard gate's two layers: `tools` leaves gated tools out, `on_missing_tool` refuses them."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from cybernetics import llm
from cybernetics.access import Actor
from cybernetics.audit import live, record
from cybernetics.config import Settings
from cybernetics.errors import Conflict
from cybernetics.providers import Model
from gate import policy
from gate.catalogue import tools_of
from gate.sandbox import Access, Mode, Site
from gate.tools import BUILTIN_TOOLS, Tool, ToolError
from gate.workspace import attachments_of, site_of
from goals.actions import changes
from goals.actions.messages import add_message
from goals.agents.base import Agent, prompt
from goals.agents.transcript import Transcript
from goals.agents.work import Work
from goals.conversation.tools import AskUserQuestion, GoalTool
from goals.model_choice import model_for
from goals.models import AgentRun, Message, Round, Step, WorkspaceChange
from goals.models.conversation import FOR_THE_AGENT

NAME = "session agent"
MESSAGES_PER_TURN = 50


class SessionAgent(Agent):
    kind = AgentRun.Agent.SESSION
    max_requests = 50
    must_call = False

    def __init__(self, work: Work) -> None:
        self.work, self.board = work, work.board

    def open(self) -> Transcript:
        with self.work.lease.writing():
            self.run, new = self.board.runs.get_or_create(agent=self.kind, state=AgentRun.State.OPEN)
            remembered = Step.objects.filter(run__board=self.board, run__agent=self.kind)
            self.transcript = Transcript(self.work, self.run, remembered)
            if new:
                self.transcript.close_unanswered()
                self._take_messages(self.transcript)
        return self.transcript

    @property
    def actor(self) -> Actor:
        """With a person's message behind it, the agent may do what that person asks: resume and revise."""
        message = self.run.messages.filter(kind=Message.Kind.PERSON).select_related("author").last()
        return Actor("agent", NAME, user=message.author, message_id=message.pk) if message else Actor("agent", NAME)

    def instructions(self, settings: Settings) -> str:
        existing = tools_of(self.board.organisation_id)
        changing = [name for name, tool in existing.items() if tool.changes]
        return prompt(
            "session",
            workspace=self.board.workspace,
            tool=settings.tool_name,
            routes=settings.implicit_trigger,
            control_mode=settings.control_mode(self.board),
            gate=policy.strength(settings, changing),
            gated=[name for name in existing if not policy.permits(settings, name)],
            changing=[name for name in changing if policy.permits(settings, name)],
        )

    def tools(self, settings: Settings) -> dict[str, Tool]:
        return {name: tool for name, tool in self._all_tools(settings).items() if policy.permits(settings, name)}

    def on_missing_tool(self, name: str, settings: Settings) -> None:
        if name in self._all_tools(settings):
            data = {"tool": name, "gateMode": settings.gate_mode}
            record(self.board, "gate.refused", data, actor=Actor("agent", NAME))
            raise ToolError(f"The hard gate refuses {name}. Hand the work to a goal, with {settings.tool_name}.")

    def model(self, settings: Settings) -> Model:
        return model_for(self.board, settings, self.kind)

    @cached_property
    def site(self) -> Site:
        private = self.board.data_folder / "session"
        return site_of(self.board, folder=self.board.workspace, private=private, mode=Mode.WRITE)

    def obtain(self, needed: Access, call: llm.ToolCall, arguments: dict[str, Any]) -> None:
        # Waiting for an approval would hold the conversation up for everyone.
        raise ToolError(f"You cannot ask to {needed.describe()}. A goal's task agent can.")

    def run_tool(self, tool: Tool, parsed: Any, access: Access) -> str:
        if not (tool.changes and tool.name in BUILTIN_TOOLS):
            return super().run_tool(tool, parsed, access)
        actor = Actor("agent", NAME)
        try:
            with self.work.lease.writing():
                turn = changes.take_turn(self.board, WorkspaceChange.Kind.SESSION, actor=actor)
                record(self.board, "gate.passed", {"tool": tool.name, "runId": self.run.pk}, actor=actor)
        except Conflict as busy:
            raise ToolError(str(busy)) from None
        with changes.holding(turn):
            result = super().run_tool(tool, parsed, access)
            with turn.writing():
                changes.end(turn)
        return result

    def is_finished(self, transcript: Transcript) -> bool:
        return self.run.messages.filter(kind=Message.Kind.QUESTION).exists()

    def before_request(self, transcript: Transcript, settings: Settings) -> None:
        self.board.refresh_from_db(fields=["control_override"])
        if settings.control_mode(self.board) and settings.input_policy == "insert":
            with self.work.lease.writing():
                self._take_messages(transcript)

    def on_text(self, transcript: Transcript) -> Callable[[str], None]:
        group, masker = live.board_group(self.board.pk), self.work.masker
        return lambda text: live.push(group, {"type": "draft", "runId": self.run.pk, "text": masker.clean(text)})

    def on_reply(self, transcript: Transcript, reply: llm.Reply) -> None:
        if text := self.work.masker.clean(reply.text).strip():
            add_message(self.board, Message.Kind.AGENT, text, actor=Actor("agent", NAME), run=self.run)

    def on_plain_reply(self, transcript: Transcript, reply: llm.Reply) -> None:
        if self.run.messages.filter(kind=Message.Kind.AGENT).exists():
            transcript.finish()
        else:
            transcript.add(llm.UserText(text="[Notice] Your reply was empty. Answer the board."), mistake=True)

    def _all_tools(self, settings: Settings) -> dict[str, Tool]:
        actor = self.actor
        own = [AskUserQuestion(self.work, actor, self.run), GoalTool(settings.tool_name, self.work, actor, self.run)]
        return tools_of(self.board.organisation_id) | {tool.name: tool for tool in own}

    def _take_messages(self, transcript: Transcript) -> None:
        for message in self.board.messages.filter(FOR_THE_AGENT).select_related("author")[:MESSAGES_PER_TURN]:
            paused = Round.objects.filter(goal=message.goal_id, decision__isnull=False).only("report", "verdict")
            files = [attachments_of(self.board) / path for path in message.attachments]
            text = prompt("session_input", message=message, files=files, round=message.goal_id and paused.last())
            transcript.add(llm.UserText(text=text))
            Message.objects.filter(pk=message.pk).update(waiting=False, run=self.run)
