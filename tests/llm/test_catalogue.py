import pytest

from cybernetics.config import Settings
from cybernetics.llm import ContextTooLong, Prompt, UserText
from cybernetics.providers import Catalogue
from tests.support.model_server import fail, say


@pytest.fixture
def catalogue(database, settings, server):
    settings.SERVER_PROVIDERS = {
        "openai": {"api_key": "", "base_url": server.url},
        "anthropic": {"api_key": "key", "base_url": ""},
    }
    return lambda: Catalogue(0, Settings())


def test_the_operator_states_the_window_of_a_server_of_their_own(catalogue, settings):
    assert catalogue().model("openai", "local").context_tokens == 64_000
    settings.CONTEXT_TOKENS = 8192
    assert {catalogue().model("openai", name).context_tokens for name in ("local", "gpt-5.5")} == {8192}
    assert catalogue().model("anthropic", "claude-sonnet-4-6").context_tokens >= 200_000


@pytest.mark.parametrize(("protocol", "path"), [("chat", "/v1/chat/completions"), ("responses", "/v1/responses")])
def test_the_operator_chooses_the_protocol_of_a_base_url(catalogue, settings, server, protocol, path):
    settings.OPENAI_PROTOCOL = protocol
    catalogue().model("openai", "gpt-5.5").complete(Prompt("", [UserText(text="Hello")]), alive=lambda: True)
    assert server.requests[0].path == path


def test_a_reply_to_a_prompt_that_ollama_has_cut_is_not_used(catalogue, settings, server):
    settings.SERVER_PROVIDERS = {"ollama": {"api_key": "", "base_url": server.url}}
    server.loaded = [{"name": "other:latest", "context_length": 8}, {"name": "small:latest", "context_length": 4096}]
    model = catalogue().model("ollama", "small")
    assert model.complete(Prompt("", [UserText(text="word " * 1000)]), alive=lambda: True).text == "OK"
    with pytest.raises(ContextTooLong, match=r"only 4,096 tokens.*OLLAMA_CONTEXT_LENGTH"):
        model.complete(Prompt("", [UserText(text="word " * 5000)]), alive=lambda: True)


def reading_at_most(tokens):
    """As Ollama does: a longer prompt is cut to half the window."""
    return lambda request: say("OK").using(input=size if (size := len(request.text.split())) < tokens else tokens // 2)


@pytest.mark.parametrize(
    ("respond", "stated", "found"),
    [
        (reading_at_most(4096), 0, "read only 2,048 tokens"),
        (reading_at_most(4096), 4096, ""),
        (reading_at_most(32_000), 0, ""),
        (lambda request: say("OK").without_usage(), 0, ""),
        (lambda request: fail(400, "the request exceeds the available context size"), 0, "refused a prompt"),
    ],
)
def test_the_probe_finds_a_server_that_reads_less_than_it_is_given(catalogue, settings, server, respond, stated, found):
    server.respond, settings.CONTEXT_TOKENS = respond, stated
    problem = catalogue().context_problem("openai", "local")
    assert (found in problem, "CYBERNETICS_CONTEXT_TOKENS" in problem, bool(problem)) == (
        True,
        bool(found),
        bool(found),
    )
