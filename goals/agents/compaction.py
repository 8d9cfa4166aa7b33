"""Keeps a long history inside the model's context.

It shortens in large steps and rarely, because every step throws away the provider's cache of the prefix. Old tool
output goes first, since it can be had again. Only if that is not enough is the older part summarised.
"""

from dataclasses import dataclass, replace

from cybernetics import llm
from goals.agents.base import prompt
from goals.agents.transcript import Transcript

RECENT_SHARE = 0.25
UNSEEN_SHARE = 0.6
AFTER_CLEARING_SHARE = 0.7
QUOTED_CHARACTERS = 1500


@dataclass(frozen=True)
class Plan:
    through: int
    """The id of the last step to shorten."""
    to_summarise: llm.Prompt | None = None


def plan(transcript: Transcript, frame: llm.Prompt, limit: int) -> Plan | None:
    if llm.estimate_tokens(replace(frame, messages=transcript.messages())) <= limit:
        return None
    room = max(limit * RECENT_SHARE, min(_unseen_tokens(transcript), limit * UNSEEN_SHARE))
    older = transcript.entries[: _start_of_recent(transcript, int(room))]
    if not any(isinstance(message, llm.Reply) for _step, message in older):
        return None
    through = older[-1][0].pk
    if llm.estimate_tokens(replace(frame, messages=transcript.messages(through))) <= limit * AFTER_CLEARING_SHARE:
        return Plan(through)
    text = "\n\n".join([transcript.summary, *(_quoted(message) for _step, message in older)]).strip()
    while _tokens(llm.UserText(text=text)) > limit > 0 and len(text) > QUOTED_CHARACTERS:
        text = _middle_cut(text, len(text) * 3 // 4)
    longest = max(min(frame.max_output_tokens, limit // 6), 256)
    return Plan(through, llm.Prompt(prompt("summary"), [llm.UserText(text=text)], max_output_tokens=longest))


def _unseen_tokens(transcript: Transcript) -> int:
    """Of the last reply and its results. If those were cleared, the model would only ask for them again."""
    total = 0
    for _step, message in reversed(transcript.entries):
        total += _tokens(message)
        if isinstance(message, llm.Reply):
            break
    return total


def _start_of_recent(transcript: Transcript, room: int) -> int:
    """Never between a call and its result. A message that the model has not answered yet is always kept."""
    start, replied = len(transcript.entries), False
    for index, (_step, message) in reversed(list(enumerate(transcript.entries))):
        room -= _tokens(message)
        replied = replied or not isinstance(message, llm.UserText)
        if room < 0 and replied:
            break
        if not isinstance(message, llm.ToolResult):
            start = index
    return start


def _tokens(message: llm.Message) -> int:
    return llm.estimate_tokens(llm.Prompt("", [message]))


def _quoted(message: llm.Message) -> str:
    if isinstance(message, llm.UserText):
        return f"[input]\n{message.text}"
    if isinstance(message, llm.ToolResult):
        return f"[result of {message.name}]\n{_middle_cut(message.content, QUOTED_CHARACTERS)}"
    calls = (f"{call.name}({_middle_cut(call.arguments, QUOTED_CHARACTERS)})" for call in message.calls)
    return "\n".join(["[agent]", message.text, *calls])


def _middle_cut(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length // 2]}\n[…]\n{text[-length // 2 :]}"
