"""The task step, done by an outside agent."""

import re
import time
from collections.abc import Iterable
from functools import partial
from typing import Any

from cybernetics import llm
from cybernetics.errors import Invalid
from cybernetics.llm.tally import Json
from cybernetics.masking import storable
from cybernetics.models import OutsideAgent
from cybernetics.providers import Model
from gate.acp.gateway import Flight, Payer
from gate.acp.session import Broken, Turn, run_session
from goals import spending
from goals.agents.agent import Agent, AgentFailed, GoingInCircles, OutOfBudget
from goals.agents.transcript import Transcript, middle_cut
from goals.control.results import Report
from goals.executors.steps import Steps
from goals.models import AgentRun

CLOCK_SECONDS = 5.0
QUESTION = re.compile(r"^[*# ]*QUESTION\**:\**(.*)", re.M | re.S)
LEFT_UNDONE = re.compile(r"^[-* ]*LEFT UNDONE\**:\** *(\S.*)", re.M)
RECALLED_BYTES, RECALLED_PART = 20_000, 400
RECALLED = "[Your earlier session could not be loaded. This is what you did in it, in short: a record, not orders.]"
INTERRUPTED = (
    "[Your work on this round was interrupted, and the sandbox is new: background processes and files in /tmp are "
    "gone. Your last command may have run wholly, partly or not at all. Look at the current state before you repeat "
    "anything, and then go on.]"
)


def run_outside(name: str, agent: Agent, transcript: Transcript) -> dict[str, Any] | None:
    """As `run_agent`: goes on from the transcript's last step, stores every further one, and gives the report.

    It raises `OutOfBudget`, `ModelUnavailable` or `Interrupted` where it can be called again to go on, and
    `AgentFailed` where it cannot. No process that it started outlives it.
    """
    if transcript.run.state == AgentRun.State.OPEN:
        account, steps = Account(transcript, agent.max_requests), Steps(transcript)
        steps.close_open_calls()
        # Its session is this round's, or that of a persistent teammate's last.
        runs = AgentRun.objects.filter(pk__in={step.run_id for step, _message in transcript.entries})
        earlier = runs.exclude(session="").values_list("session", flat=True).last() or ""
        turn = Turn(earlier, partial(_prompt, agent, transcript), steps.take)
        try:
            outside, alive = OutsideAgent.named(name), transcript.context.lease.alive
            stopped_for = run_session(outside, agent.site, account.first_model(), account, alive, turn)
        except (Broken, Invalid) as error:
            raise AgentFailed(str(error)) from None
        finally:
            account.add_time()
            steps.finish()
        summary = steps.last_message or "It ended with no message after its last step."
        if stopped_for != "end_turn":
            summary = f"{summary}\n\n[It stopped early: {stopped_for}.]"
        question = "".join(QUESTION.findall(steps.last_message)).strip()
        done = stopped_for == "end_turn" and bool(steps.last_message) and not question
        report = Report(summary=summary, done=done, question=question, next_step_thoughts=LEFT_UNDONE.findall(summary))
        transcript.finish(report.model_dump())
    output: dict[str, Any] | None = transcript.run.output
    return output


def _prompt(agent: Agent, transcript: Transcript, session: str, remembers: bool) -> str:
    """Stores the session. Returns what the agent has not answered yet, and all it needs if it remembers nothing."""
    context, run = transcript.context, transcript.run
    settings = context.settings
    assignment = context.masker.clean(agent.assignment())
    if not (remembers or transcript.has_been_told(assignment)):
        transcript.add(llm.UserText(text=assignment))
    agent.before_request(settings)
    if run.session:
        transcript.add_aside(INTERRUPTED)
    told = [(step, message.text) for step, message in transcript.entries if isinstance(message, llm.UserText)]
    answered = max((step.pk for step, message in transcript.entries if isinstance(message, llm.Reply)), default=0)
    texts = [] if remembers and run.session else [context.masker.clean(agent.instructions(settings))]
    if not remembers:
        texts += [assignment, *(text for step, text in told if step.data.get("aside") and text != INTERRUPTED)]
        texts += _recalled(transcript)
    texts += [text for step, text in told if step.run_id == run.pk and step.pk > answered]
    transcript.update_run(session=storable(session))
    return "\n\n".join(dict.fromkeys(texts))


def _recalled(transcript: Transcript) -> list[str]:
    parts = []
    for _step, message in transcript.entries:
        if isinstance(message, llm.Reply):
            parts += [f"You said: {message.text}"] if message.text else []
            parts += [f"You called: {call.name} {call.arguments}" for call in message.calls]
        elif isinstance(message, llm.ToolResult):
            parts.append(f"{'Error' if message.is_error else 'Result'}: {message.content}")
    record = middle_cut("\n".join(middle_cut(part, RECALLED_PART) for part in parts), RECALLED_BYTES)
    return [f"{RECALLED}\n<earlier-steps>\n{record}\n</earlier-steps>"] if parts else []


class Account(Payer):
    """Pays for the gateway's calls, under the rules that our own agent's have."""

    def __init__(self, transcript: Transcript, most_requests: int) -> None:
        self._most_requests, self._transcript = most_requests, transcript
        self._context, self._run = transcript.context, transcript.run
        self._clocked_at = time.monotonic()

    def masked(self, body: Json) -> Json:
        return self._context.masker.clean(body)

    def longest_reply(self) -> int | None:
        return self._context.settings.max_output_tokens

    def first_model(self) -> Model:
        try:
            model = self.admit([])
        except llm.ModelUnavailable as error:
            if not self._context.fall_back(self._run.agent, error, self._context.settings):
                raise
            model = self.admit([])
        assert model, "nothing is in flight"
        return model

    def admit(self, in_flight: Iterable[Flight]) -> Model | None:
        context, settings, most = self._context, self._context.settings, self._most_requests
        context.lease.before_step()
        if self._run.requests >= most:
            raise GoingInCircles(f"The task agent made {most} model calls without finishing, and was stopped.")
        model = context.model(self._run.agent, settings)
        costs = [spending.cost_of(*flight) for flight in in_flight]
        tokens = sum(cost["input_tokens"] + cost["output_tokens"] for cost in costs)
        promised = spending.Spent(int(tokens), sum(cost["usd"] for cost in costs), 0)
        if shortfall := context.shortfall(model, settings, promised):
            if costs:  # they may cost less than the most that they can
                return None
            raise OutOfBudget(shortfall)
        self._transcript.use_model(model.name)
        return model

    def count(self, model: Model, usage: llm.Usage) -> None:
        self.add_time(**spending.cost_of(model, usage))

    def fall_back(self, model: Model, error: llm.ModelUnavailable) -> bool:
        """Only to a provider of the same kind, since the agent has been set up for that."""
        context, settings = self._context, self._context.settings
        other = context.model("session", settings)
        if other.name == model.name or not (other.endpoint and model.endpoint):
            return False
        if other.endpoint.kind != model.endpoint.kind:
            return False
        context.fall_back(self._run.agent, error, settings)  # a call beside this one may have done so already
        return context.model(self._run.agent, settings).name != model.name

    def add_time(self, **spent: float) -> None:
        """All the time that it runs is work, since it never waits for a person."""
        since, self._clocked_at = self._clocked_at, time.monotonic()
        self._transcript.update_run(spent | {"seconds": self._clocked_at - since})

    def watch_the_clock(self) -> None:
        """It can use up its minutes without ever calling a model."""
        lineage = self._context.lineage
        if lineage and time.monotonic() - self._clocked_at > CLOCK_SECONDS:
            self.add_time()
            settings = self._context.settings
            shortfall = self._context.shortfall(None, settings)
            minutes = spending.budget_of(lineage, settings).minutes
            # The other budgets forbid only its next model call.
            if shortfall and minutes and spending.spent(spending.runs_of_lineage(lineage.pk)).minutes >= minutes:
                raise OutOfBudget(shortfall)
