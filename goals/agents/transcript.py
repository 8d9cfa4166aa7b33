"""An agent's stored steps, and the history that a model gets from them.

Format 1. A `user`, `reply` or `result` step holds that `cybernetics.llm` message, with `mistake: true` where it
answers invalid output. `started` is `{call_id}`, stored before a tool runs. `cleared` is `{through}` and `summary`
is `{through, text}`: they shorten what the model is sent up to that step's id, and remove nothing.
"""

from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from cybernetics import llm
from cybernetics.audit import live
from goals.agents.work import Work
from goals.models import AgentRun, Step

CLEARED = "[This output was cleared to save space. Run the tool again if you still need it.]"
UNKNOWN = (
    "The server stopped while this call was running, so its outcome is unknown: it may have run wholly, partly or "
    "not at all. It has not been run again. Look at the current state before you decide whether to repeat it."
)
NOT_RUN = "This call was not run, because the work was stopped first."
THINKING = "thinking"
KINDS = {llm.UserText: Step.Kind.USER, llm.Reply: Step.Kind.REPLY, llm.ToolResult: Step.Kind.RESULT}


class Transcript:
    def __init__(self, work: Work, run: AgentRun, stored: QuerySet[Step] | None, goal_id: str = "") -> None:
        self.work, self.run, self.goal_id = work, run, goal_id
        self._row = AgentRun.objects.filter(pk=run.pk)
        self.summary = ""
        self.cleared_through = 0
        self.learnt_window = 0
        self.entries: list[tuple[Step, llm.Message]] = []
        self.started: set[str] = set()
        if stored is not None:
            self._load(stored)

    def _load(self, stored: QuerySet[Step]) -> None:
        summary = stored.filter(kind=Step.Kind.SUMMARY).last()
        for step in stored.filter(pk__gt=summary.data["through"] if summary else 0):
            self._take_in(step)

    def messages(self, cleared_through: int = 0) -> list[llm.Message]:
        through = max(cleared_through, self.cleared_through)
        return [
            *([llm.UserText(text=self.summary)] if self.summary else []),
            *(_cleared(message) if step.pk <= through else message for step, message in self.entries),
        ]

    def own(self) -> list[tuple[Step, llm.Message]]:
        """Without the steps of earlier runs."""
        return [entry for entry in self.entries if entry[0].run_id == self.run.pk]

    def unanswered(self) -> list[llm.ToolCall]:
        answered = set()
        for _step, message in reversed(self.entries):
            if isinstance(message, llm.ToolResult):
                answered.add(message.call_id)
            else:
                calls = message.calls if isinstance(message, llm.Reply) else []
                return [call for call in calls if call.id not in answered]
        return []

    def plain_reply(self) -> llm.Reply | None:
        last = self.entries[-1][1] if self.entries else None
        return last if isinstance(last, llm.Reply) and not last.calls else None

    def mistakes_in_a_row(self) -> list[str]:
        """What the model was told about each of its latest replies that had nothing valid in it."""
        told, last = [], ""
        for step, message in reversed(self.own()):
            if isinstance(message, llm.Reply):
                told.append(last)
            elif not step.data.get("mistake"):
                break
            else:
                last = message.text if isinstance(message, llm.UserText) else message.content
        return told

    def add(self, message: llm.Message, *, mistake: bool = False, activity: str = "", **spent: float) -> None:
        data = message.model_dump(mode="json", exclude_none=True) | ({"mistake": True} if mistake else {})
        self.store(KINDS[type(message)], data, activity=activity, **spent)

    def answer(self, call: llm.ToolCall, content: str, *, error: bool = False, **options: Any) -> None:
        self.add(llm.ToolResult(call_id=call.id, name=call.name, content=content, is_error=error), **options)

    def close_unanswered(self) -> None:
        """An earlier run may have been stopped with calls open, and providers refuse such a history."""
        for call in self.unanswered():
            self.answer(call, UNKNOWN if call.id in self.started else NOT_RUN, error=True)

    def store(self, kind: Step.Kind, data: dict[str, Any], *, activity: str = "", **spent: float) -> None:
        """`spent` is added to the run's counters of the same names."""
        masker = self.work.masker
        with self.work.lease.writing():
            step = Step.objects.create(run=self.run, kind=kind, data=masker.clean(data))
            # Only the lease's holder writes the run, so its counters here are current.
            counters = {name: getattr(self.run, name) + amount for name, amount in spent.items()}
            self._update(activity=masker.clean(activity)[:200] or THINKING, **counters)
            self._announce()
        self._take_in(step)

    def use_model(self, name: str) -> None:
        if name != self.run.model:
            with self.work.lease.writing():
                self._update(model=name)

    def finish(self, output: dict[str, Any] | None = None, state: AgentRun.State = AgentRun.State.DONE) -> None:
        with self.work.lease.writing():
            self._update(state=state, output=self.work.masker.clean(output), activity="", finished_at=timezone.now())
            self._announce()

    def _update(self, **fields: Any) -> None:
        if changed := {name: value for name, value in fields.items() if value != getattr(self.run, name)}:
            self._row.update(**changed)
            for name, value in changed.items():
                setattr(self.run, name, value)

    def _take_in(self, step: Step) -> None:
        if step.kind == Step.Kind.STARTED:
            self.started.add(step.data["call_id"])
        elif step.kind == Step.Kind.CLEARED:
            self.cleared_through = step.data["through"]
        elif step.kind == Step.Kind.SUMMARY:
            self.summary = step.data["text"]
            self.entries = [entry for entry in self.entries if entry[0].pk > step.data["through"]]
        else:
            if step.kind == Step.Kind.REPLY:
                self.started.clear()
            self.entries.append((step, llm.read_message(step.data)))

    def _announce(self) -> None:
        message = {"type": "step", "runId": self.run.pk, "goalId": self.goal_id}
        transaction.on_commit(lambda: live.push(live.board_group(self.run.board_id), message))


def _cleared(message: llm.Message) -> llm.Message:
    if isinstance(message, llm.ToolResult) and len(message.content) > 2 * len(CLEARED):
        return message.model_copy(update={"content": CLEARED})
    return message
