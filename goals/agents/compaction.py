"""Keeps a long history inside the model's context.

It shortens in large steps and rarely, because every step throws away the provider's cache of the prefix. Old tool
output goes first, since it can be had again. Only if that is not enough is the older part summarised.
"""

from dataclasses import dataclass, replace

from cybernetics import llm
from goals.agents.prompts import prompt
from goals.agents.transcript import BYTES_PER_TOKEN, HISTORY_SHARE, RESULTS_SHARE, Transcript, middle_cut

RECENT_SHARE = 0.25
UNSEEN_SHARE = 0.6
AFTER_CLEARING_SHARE = 0.7
SUMMARY_SHARE = 0.2
QUOTED_BYTES = 1500


@dataclass(frozen=True)
class Plan:
    through: int
    """The id of the last step to shorten."""
    to_summarise: llm.Prompt | None = None
    history: str = ""
    room: int = 0
    """For the summary, in bytes."""

    def summary_from(self, reply: llm.Reply) -> str:
        if reply.truncated or not reply.text.strip():
            return f"What has happened so far, in excerpts:\n{middle_cut(self.history, self.room)}"
        return f"What has happened so far, in summary:\n{middle_cut(reply.text, self.room)}"


def plan(transcript: Transcript, request: llm.Prompt) -> Plan | None:
    limit = int(transcript.window * HISTORY_SHARE)
    if llm.estimate_tokens(request) <= limit:
        return None
    sizes = [_tokens(message, transcript) for _step, message in transcript.entries]
    room = max(limit * RECENT_SHARE, min(_unseen_tokens(transcript, sizes), limit * UNSEEN_SHARE))
    older = transcript.entries[: _start_of_recent(transcript, sizes, int(room))]
    if not any(isinstance(message, llm.Reply) for _step, message in older):
        return None
    through = older[-1][0].pk
    if llm.estimate_tokens(replace(request, messages=transcript.messages(through))) <= limit * AFTER_CLEARING_SHARE:
        return Plan(through)
    quoted = (_quoted(message) for step, message in older if not step.data.get("aside"))
    history = middle_cut("\n\n".join([transcript.summary, *quoted]).strip(), limit * BYTES_PER_TOKEN)
    room = int(limit * SUMMARY_SHARE * BYTES_PER_TOKEN)
    # Its length is asked for in words, since a limit on output would cut a model off while it reasons.
    instructions = prompt("summary", words=min(room // 8, 2000))
    asked = replace(
        request, instructions=instructions, messages=[llm.UserText(text=history)], tools=(), must_call=False
    )
    return Plan(through, asked, history, room)


def _unseen_tokens(transcript: Transcript, sizes: list[int]) -> int:
    """Of the last reply and its results. If those were cleared, the model would only ask for them again."""
    replies = [index for index, (_step, message) in enumerate(transcript.entries) if isinstance(message, llm.Reply)]
    return sum(sizes[replies[-1] if replies else 0 :])


def _start_of_recent(transcript: Transcript, sizes: list[int], room: int) -> int:
    """Never between a call and its result. A message that the model has not answered yet is always kept."""
    start, replied = len(sizes), False
    for index, (_step, message) in reversed(list(enumerate(transcript.entries))):
        room -= sizes[index]
        replied = replied or not isinstance(message, llm.UserText)
        if room < 0 and replied:
            break
        if not isinstance(message, llm.ToolResult):
            start = index
    return start


def _tokens(message: llm.Message, transcript: Transcript) -> int:
    tokens = llm.estimate_tokens(llm.Prompt("", [message]))
    return min(tokens, int(transcript.window * RESULTS_SHARE)) if isinstance(message, llm.ToolResult) else tokens


def _quoted(message: llm.Message) -> str:
    if isinstance(message, llm.UserText):
        return f"[input]\n{message.text}"
    if isinstance(message, llm.ToolResult):
        return f"[result of {message.name}]\n{middle_cut(message.content, QUOTED_BYTES)}"
    calls = (f"{call.name}({middle_cut(call.arguments, QUOTED_BYTES)})" for call in message.calls)
    return "\n".join(["[agent]", message.text, *calls])
