"""A request may hold what a model does not take: images, an effort, a high limit."""

import base64
import json

import pytest

from cybernetics.config import Settings
from cybernetics.llm import Image, Kind, ModelError, Prompt, Reply, ToolCall, estimate_tokens, read_message
from cybernetics.providers import Model
from tests.llm.asking import Asker, results_of
from tests.support.model_server import call, fail, in_turn, say

PIXELS = b"\x89PNG" + bytes(300_000)
LOOK = Reply.of(calls=[ToolCall(id=id, name="read", arguments="{}") for id in "ab"])
SEEN = results_of(LOOK, 'A "plot".', images=[Image(media_type="image/png", data=base64.b64encode(PIXELS).decode())])


def limit_of(request):
    return request.body.get("max_tokens") or request.body["max_output_tokens"]


def test_images_reach_the_model(server, ask):
    ask(LOOK, *SEEN)
    [request] = server.requests
    assert request.images == [("image/png", PIXELS)] * 2
    assert all("plot" in result for result in request.results)


def test_an_image_is_not_counted_as_its_text():
    assert 1000 < estimate_tokens(Prompt("", SEEN[:1])) < 2000


def test_a_result_stored_without_images_reads():
    assert (
        read_message({"kind": "result", "call_id": "a", "name": "read", "content": "", "is_error": False}).images == ()
    )


@pytest.mark.parametrize(
    "refusal",
    [
        fail(400, "Invalid content type. image_url is only supported by certain models."),
        fail(400, "Failed to deserialize the JSON body: unknown variant `image_url`, expected `text`"),
        fail(400, "org/local-model is not a multimodal model"),
        fail(400, "messages[4].content must be a string"),
        fail(404, "No endpoints found that support image input"),
        fail(500, "image input is not supported - hint: you may need to provide the mmproj"),
        fail(500, "Failed to process inputs: this model is missing data required for image input"),
    ],
)
def test_a_model_that_cannot_see_is_told_so_and_not_shown_images_again(server, kind, refusal):
    server.respond = lambda request: refusal if request.images else say("OK")
    ask = Asker(server, kind)
    assert ask(LOOK, *SEEN).text == ask(LOOK, *SEEN).text == "OK"
    assert [len(request.images) for request in server.requests] == [2, 0, 0]
    assert server.requests[1].results == ['A "plot".\n[An image is left out here: this model cannot see images.]'] * 2


@pytest.mark.parametrize(
    "words",
    [
        "Could not process image",
        "image exceeds 5 MB maximum",
        "Your input image may contain content that is not allowed by our safety system.",
        "The image data you provided does not represent a valid image.",
    ],
)
def test_one_bad_image_does_not_blind_the_model(server, words):
    server.respond = in_turn(fail(400, words), say("OK"))
    ask = Asker(server)
    ask(LOOK, *SEEN)
    ask(LOOK, *SEEN)
    assert [len(request.images) for request in server.requests] == [2, 0, 2]
    assert "damaged or too large" in server.requests[1].results[0]


def test_nothing_is_learnt_from_a_refusal_that_had_another_cause(server):
    server.respond = in_turn(fail(400, "No vision."), fail(400, "No."), say("OK"))
    ask = Asker(server)
    with pytest.raises(ModelError, match="No"):
        ask(LOOK, *SEEN)
    ask(LOOK, *SEEN)
    assert server.requests[-1].images


def test_the_effort_is_sent_only_when_it_is_chosen(server, ask):
    ask()
    ask(reasoning_effort="high")
    assert ['effort": "high"' in json.dumps(request.body) for request in server.requests] == [False, True]
    assert "effort" not in json.dumps(server.requests[0].body)


@pytest.mark.parametrize(
    "words",
    [
        "Unsupported parameter: 'reasoning.effort' is not supported with this model.",
        "Unrecognized request argument supplied: reasoning_effort",
        '"llama3" does not support thinking',
    ],
)
def test_a_refused_effort_is_left_out_from_then_on(server, kind, words):
    server.respond = lambda request: fail(400, words) if "effort" in json.dumps(request.body) else say("OK")
    ask = Asker(server, kind)
    assert ask(reasoning_effort="high").text == ask(reasoning_effort="high").text == "OK"
    assert len(server.requests) == 3


@pytest.mark.parametrize(
    ("words", "most"),
    [
        ("max_tokens is too large: 32000. This model supports at most 16384 completion tokens", 16384),
        ("max_tokens: 32000 > 4096, which is the maximum allowed number of output tokens", 4096),
        ("Invalid max_tokens value, the valid range of max_tokens is [1, 8192]", 8192),
        ("`max_tokens` must be less than or equal to `4096`, less than the `context_window` for this model", 4096),
        ("This model's maximum context length is 16384 tokens (900 in the messages, 32000 in the completion).", 15484),
    ],
)
def test_a_refused_output_limit_is_lowered_from_then_on(server, kind, words, most):
    server.respond = lambda request: fail(400, words) if limit_of(request) > most else say("OK")
    ask = Asker(server, kind)
    ask(max_output_tokens=32_000)
    server.requests.clear()
    ask(max_output_tokens=32_000)
    [request] = server.requests
    assert most / 2 < limit_of(request) <= most


@pytest.mark.parametrize(
    ("chosen", "window", "limit"),
    [(None, 200_000, 32_000), (None, 64_000, 32_000), (None, 8192, 2048), (8192, 200_000, 8192), (256, 8192, 256)],
)
def test_the_output_limit_leaves_room_for_reasoning_unless_it_is_set(chosen, window, limit):
    settings = Settings(max_output_tokens=chosen) if chosen else Settings()
    assert Model("a/b", print, None, window).output_tokens(settings) == limit


@pytest.mark.parametrize("kind", [Kind.OPENAI, Kind.ANTHROPIC, Kind.OPENAI_COMPATIBLE])
def test_bound_reasoning_is_dropped_with_no_trace(server, kind):
    server.respond = in_turn(call("read").saying("Looking.").thinking("Try it."), say("Done."))
    ask = Asker(server, kind)
    ask.model = ask.model.replace("local-model", "claude")
    reply = ask().without_reasoning()
    ask(reply, *results_of(reply))
    sent = json.dumps(server.requests[1].body)
    assert "Looking." in sent
    assert not any(private in sent for private in ("Try it.", "sealed", '"fc_', '"rs_', '"msg_'))


def test_reasoning_that_is_refused_as_stale_is_left_out_of_that_conversation(server):
    stale = fail(400, "Invalid `signature` in `thinking` block. The block is bound to a different conversation.")
    answers = in_turn(call("read").thinking("Before."), call("read").thinking("After."), say("Done."))
    server.respond = lambda request: stale if "Before." in json.dumps(request.body) else answers(request)
    ask = Asker(server, Kind.ANTHROPIC)
    first = ask()
    second = ask(first, *results_of(first))
    assert ask(first, *results_of(first), second, *results_of(second)).text == "Done."
    assert len(server.requests) == 4
    assert "After." in json.dumps(server.requests[-1].body)


def test_a_turn_that_began_without_thinking_goes_on_without_it(server):
    server.respond = in_turn(fail(400, "Expected `thinking` or `redacted_thinking`, but found `tool_use`."), say("OK"))
    ask = Asker(server, Kind.ANTHROPIC)
    ask(LOOK, *results_of(LOOK), reasoning_effort="high")
    ask(reasoning_effort="high")
    assert ["thinking" in request.body for request in server.requests] == [True, False, True]


@pytest.mark.parametrize(
    "words",
    [
        "Invalid schema for function 'read': '^\\p{L}+$' is not a 'regex'.",
        "tools.0.custom.input_schema: JSON schema is invalid.",
        "tools[0].function_declarations[0].parameters.properties[x].items: missing field.",
    ],
)
def test_a_refused_schema_moves_into_the_tools_description(server, kind, words):
    server.respond = lambda request: fail(400, words) if request.schemas["read"]["properties"] else say("OK")
    assert Asker(server, kind)().text == "OK"
    assert "filePath" in json.dumps(server.requests[1].body["tools"])
