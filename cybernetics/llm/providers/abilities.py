"""What one model takes. No list can say that for every server, so it is found out from the model's refusals."""

import re
from dataclasses import dataclass, replace

from cybernetics.llm.errors import ContextTooLong
from cybernetics.llm.messages import DEFAULT_MAX_OUTPUT_TOKENS, Message, Prompt, Reply, ToolResult
from cybernetics.llm.providers.failures import Failure

CANNOT_SEE = "[An image is left out here: this model cannot see images.]"
BAD_IMAGE = "[An image is left out here: the provider refused one in this conversation as damaged or too large.]"
_LOWEST_OUTPUT_LIMIT = 1024

_FORCED_CALL = re.compile(r"tool[_ ]choice", re.I)
_STALE_REASONING = re.compile(r"bound to a different|invalid.{1,20}signature|encrypted[_ ]content", re.I)
_EFFORT = re.compile(r"effort|thinking|reasoning", re.I)
_OUTPUT_LIMIT = re.compile(
    r"max_?(completion_|output_?|new_)?tokens|(output|completion) tokens|in the (comp|out)", re.I
)
_IMAGE = re.compile(r"image|vision|multi-?modal", re.I)
_BAD_IMAGE = re.compile(
    r"process image|decod|valid image|exceed|too (large|many)|at most|dimension|format|media.type", re.I
)


@dataclass(frozen=True)
class Abilities:
    forced_calls: bool = True
    images: bool = True
    refused_efforts: frozenset[str] = frozenset()
    output_limit: int | None = None
    # These two are faults of one conversation, and say nothing of the model.
    bad_image: bool = False
    stale_reasoning: bool = False

    def lasting(self) -> "Abilities":
        return replace(self, bad_image=False, stale_reasoning=False)

    def fit(self, prompt: Prompt) -> Prompt:
        return replace(
            prompt,
            messages=[self._fit_message(message) for message in prompt.messages],
            must_call=prompt.must_call and self.forced_calls,
            reasoning_effort=None if prompt.reasoning_effort in self.refused_efforts else prompt.reasoning_effort,
            max_output_tokens=min(prompt.max_output_tokens, self.output_limit or prompt.max_output_tokens),
        )

    def _fit_message(self, message: Message) -> Message:
        if isinstance(message, Reply) and self.stale_reasoning:
            return message.without_reasoning()
        if isinstance(message, ToolResult) and message.images and (self.bad_image or not self.images):
            note = BAD_IMAGE if self.images else CANNOT_SEE
            return message.model_copy(update={"images": (), "content": f"{message.content}\n{note}".lstrip()})
        return message

    def after(self, failure: Failure, sent: Prompt) -> "Abilities | None":
        """With less, if the failure is a refusal of something that a request can do without."""
        words = failure.refusal
        too_long = isinstance(failure.error, ContextTooLong)
        if sent.must_call and _FORCED_CALL.search(words):
            return replace(self, forced_calls=False)
        if not self.stale_reasoning and _STALE_REASONING.search(words):
            return replace(self, stale_reasoning=True)
        if sent.reasoning_effort and _EFFORT.search(words):
            return replace(self, refused_efforts=self.refused_efforts | {sent.reasoning_effort})
        # When the window is full, it is the history that should give way.
        lowest = DEFAULT_MAX_OUTPUT_TOKENS if too_long else _LOWEST_OUTPUT_LIMIT
        if sent.max_output_tokens > lowest and _OUTPUT_LIMIT.search(words):
            return replace(self, output_limit=max(sent.max_output_tokens // 2, lowest))
        if too_long or not any(isinstance(message, ToolResult) and message.images for message in sent.messages):
            return None
        if _IMAGE.search(words):
            return replace(self, bad_image=True) if _BAD_IMAGE.search(words) else replace(self, images=False)
        # A server that knows only text may say no more than that the content should be a string.
        return replace(self, images=False) if failure.malformed else None
