import re

from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from relay.forges.text import BREAK, inert, inert_line, marked, marker_of, quoted

ACTIVE = [
    *("@all", "@org/team", "&#64;all", "&commat;all", "@\\_x", "@\0all", "Closes #1", "o/n#1", "!1", "%1", "&1", "$1"),
    *("GH-1", "gh\\-1", "fixes JIRA-12", "https://git.test/o/n/issues/1", "www.git.test/o/n/issues/1", "[issue:1]"),
    *("/close", "a\r  /merge", "![a](//git.test/a)", "[ a ]: a.png", "<img src=a>", "<!-- cybernetics:met -->"),
    *("[skip ci]", "skip-checks: true", "Co-authored-by: someone", "Co-authored-by : someone"),
]
PIECES = st.sampled_from(
    [*"@#![]()<>&;:/\\`~-1a \n\r\0", BREAK, "```", "&#64;", "http://a.b", "<!-- cybernetics:a -->"]
)
MARKDOWN = MarkdownIt()


def test_what_a_forge_acts_on_is_broken_and_prose_is_not():
    assert [text for text in ACTIVE if BREAK not in inert(text)] == []
    prose = "## Done\n\n- a/b.py: `f(x) < 3` & 50% faster! On 2026-01-02, in **C#** 好."
    assert inert(prose) == prose
    assert inert_line("Two\nlines " + "x" * 500) == "Two lines " + "x" * 189 + "…"


@given(st.lists(PIECES, max_size=30).map("".join))
def test_inert_text_renders_as_nothing_that_acts(text):
    safe = inert(text)
    assert inert(safe) == safe
    assert "".join(safe.replace(BREAK, "").split()) == "".join(re.sub(f"[\0{BREAK}]", "", text).split())
    assert not re.search(r"<a |<img|<!--|@\w|#\d|://", MARKDOWN.render(safe))
    assert not re.search(r"^\s*/\w", safe, re.MULTILINE)
    assert (marker_of(safe), marker_of(marked(safe, "met-1"))) == ("", "met-1")
    assert MARKDOWN.render(quoted(text) + "\n\nOurs").endswith("<p>Ours</p>\n")
