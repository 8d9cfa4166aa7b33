"""What the controller stores in English is shown in the reader's language, and in a newcomer's words."""

import re
from pathlib import Path

import pytest
from django.template.loader import render_to_string
from django.utils import translation
from django.utils.html import strip_tags

from cybernetics.llm import errors
from cybernetics.llm.providers.failures import _SUMMARIES
from gate.proof.mapping import _summary
from gate.proof.results import Lines
from gate.sandbox.access import Access
from goals.pages import words
from goals.templatetags.pages import agent_label, gist, note
from tests.pages.scene import start
from tests.support.scripts import writes

ROOT = Path(words.__file__).parents[2]
GAPS = "Close these gaps:\n- The check `ls <a>` failed with exit code 2. Its output ends:\n__x__\n- Add a `test`."


@pytest.fixture
def marked(monkeypatch):
    """Stands for a catalogue that has every sentence."""
    known = {*words.SENTENCES, *words.ACCESS, "It is flaky.", "Read this one.", "There is nothing else to read."}
    monkeypatch.setattr(words, "gettext", lambda text: f"«{text}»" if text in known else text)


@pytest.mark.parametrize(
    ("stored", "shown"),
    [
        ("Round 3 undid round 2.", "«Round 3 undid round 2.»"),
        ("The goal's budget of $1.5 is spent ($1.6 used).", "«The goal's budget of $1.5 is spent ($1.6 used).»"),
        (
            "The check `a\nb` does not count as passing. It is flaky. Failing tests: t.a, t.b. Its output ends:\n100%",
            "«The check `a\nb` does not count as passing.» «It is flaky.» «Failing tests: t.a, t.b.» "
            "«Its output ends:»\n100%",
        ),
        (
            "“A (b)” (cyb-1) is paused (round-cap) after round 3. Which one?",
            "«“A (b)” is paused (out of rounds) after round 3.» Which one?",
        ),
        ("“A” (cyb-1) is failed after round 1.", "«“A” failed in round 1.»"),
        ("It comes after “A” (cyb-1), which was cancelled.", "«It comes after “A”, which was cancelled.»"),
        ("Close these gaps:\n- Not met: It is short.\n\n", "«Close these gaps:»\n- «Not met:» It is short.\n\n"),
        ("“A” (cyb-1), “B” (cyb-2) to be confirmed", "«“A” (cyb-1), “B” (cyb-2) to be confirmed»"),
        ("A model's own words. %(name)s", "A model's own words. %(name)s"),
    ],
)
def test_each_sentence_is_recognised_and_the_rest_is_kept(marked, stored, shown):
    assert words.in_my_language(stored) == shown


def test_chinese_sentences_have_no_ids_and_no_spaces_between_them():
    with translation.override("zh-hans"):
        shown = words.in_my_language("“A” (cyb-1) is met after round 1. Measured as met.")
    assert shown == "“A”第 1 轮后的状态：已达成。经测量已达成。"


@pytest.mark.parametrize("access", [Access(), Access(True, ("/a",), ("/100%",), True, ("wiki",), ("example.com",))])
def test_every_part_of_an_access_is_recognised(marked, access):
    parts = access.describe().split(", ")
    assert words.access_in_my_language(access.describe()) == ", ".join(f"«{part}»" for part in parts)


def test_a_providers_error_has_our_words_translated_and_keeps_its_own():
    assert set(_SUMMARIES.values()) <= set(words.SENTENCES)
    with translation.override("zh-hans"):
        shown = errors.ModelError("The provider refused the API key (HTTP 401: No)").in_my_language()
    assert shown == "提供商拒绝了 API 密钥 (HTTP 401: No)"


def test_every_sentence_is_one_that_the_code_writes():
    """Fails when one is reworded where it is written, and so would no longer be translated."""
    files = [path for app in ("goals", "gate", "cybernetics") for path in (ROOT / app).rglob("*.py")]
    files.remove(Path(words.__file__))
    source = re.sub(r'"\s+f?"', "", "".join(path.read_text() for path in files))
    in_pieces = r"%\(\w+\)s|[“”`().,]|(?<=^The goal's)|(?<=monthly)| to be "  # where the code may join a sentence
    sentences = [each for each in words.SENTENCES if not each.startswith("Your tests ")]  # see the next test
    pieces = {piece.strip() for sentence in sentences for piece in re.split(in_pieces, sentence)}
    assert [piece for piece in pieces if piece not in source] == []


@pytest.mark.parametrize("counts", [(1, 0, 0), (0, 0, 1), (4, 0, 1), (2, 1, 0), (12, 1029, 5)])
def test_the_maps_summary_is_recognised_and_the_page_says_the_same(marked, counts):
    held, inert, to_read = counts
    lines = Lines(changed=sum(counts), to_read=to_read)
    summary = _summary(lines, held)
    assert re.fullmatch("«[^«]+» «[^«]+»", words.in_my_language(summary))
    page = render_to_string("pages/parts/map_sentence.html", {"lines": dict(lines) | {"held": held, "inert": inert}})
    assert " ".join(strip_tags(page).split()) == summary


def test_backticks_are_code_and_a_list_on_one_line_has_no_marks():
    assert note(GAPS) == (
        "Close these gaps:\n- The check <code>ls &lt;a&gt;</code> failed with exit code 2. Its output ends:\n__x__\n"
        "- Add a <code>test</code>."
    )
    assert gist(GAPS, 200) == (
        "Close these gaps: The check <code>ls &lt;a&gt;</code> failed with exit code 2. Add a <code>test</code>."
    )


def test_the_pages_pass_notices_gaps_and_waits_through_it(board, team, member, model, marked):
    model.task = writes("notes.txt")
    failing = member.run(checks=["false"], executor="persistent")
    waiting = start(board, team.member, after=[start(board, team.member, title="Earlier").pk])
    addresses = [f"/boards/{board.pk}/", f"/boards/{board.pk}/?tab=control", "/inbox/"]
    addresses += [f"/goals/{failing['goalId']}/", f"/goals/{waiting.pk}/"]
    pages = " ".join(team.member.web.get(address).text for address in addresses)
    shown = strip_tags(re.sub(r"<pre>.*?</pre>", "", pages, flags=re.DOTALL))  # what an agent was told, to the letter

    for sentence in ("“Write the notes” is", "Round 2 ended", "The check false failed", "Close these", "“Earlier” ("):
        assert shown.count(sentence) == shown.count(f"«{sentence}") + shown.count(f"which {sentence}") > 0, sentence
    assert failing["memberName"].startswith("teammate-")
    assert [word for word in ("teammate-", "Ephemeral", "Persistent", "`", "(stalled)") if word in shown] == []


def test_a_teammate_that_asks_for_approval_is_the_task_agent():
    assert agent_label("task agent teammate-8aa9c5-1") == "task agent"
