import re

from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from gate.proof.markdown import inert, inert_plain
from relay.forges.text import inert_line, marked, marker_of, quoted

ACTIVE = [
    *("@all", "@org/team", "&#64;all", "&commat;all", "@\\_x", "#1", "o/n#1", "!1", "%1", "&1", "$1", "GH-1"),
    *("gh\\-1", "https://git.test/o/n/issues/1", "www.git.test/o/n/issues/1", "[issue:1]", "/close", "]:"),
    *("![a](//git.test/a)", "<img", "<!--", "skip-checks:", "Co-authored-by:"),
    *("pkg/__init__.py", "*.py", "a*b*c", "List<T>", "C:\\new", "~/a~", ":smile:"),
]
PIECES = st.sampled_from(
    [*"@#![]()<>&;:/\\`~-|*_1a \n\r\0\u200b", "```", "**", "\n-|-\n", "&#64;", "http://a.b", "<!-- cybernetics:a -->"]
)
MARKDOWN = MarkdownIt().enable("table")


def test_what_a_forge_acts_on_or_garbles_becomes_code_and_the_rest_stays():
    assert [word for word in ACTIVE if inert(f"See {word}.") != f"See `{word}`."] == []
    prose = (
        "## Done\n\n- [ ] a/b_c.py: `f(@x) < 3` && 50% faster! On 2026-01-02, in **C#** and UTF-8 好.\n"
        "\n| `a` | `b` |\n|---|---|\n\n"
        "```python\n@cache\ndef __init__(a: list[int]) -> None: ...\n```\nRun `make && ./a.out <in`."
    )
    assert inert(prose) == prose
    assert "<table" not in MARKDOWN.render(inert("a|b\n-|-\n`c|@all`"))
    assert inert_line("Two\nlines " + "x" * 500) == "Two lines…"
    assert inert_line("好" * 500) == "好" * 199 + "…"
    assert inert_plain("fix(pkg)!: PAY-12 mend __init__.py for @all") == "fix(pkg)!: PAY-12 mend __init__.py for `@all`"


def test_nothing_closes_an_issue_or_skips_ci_even_from_code():
    text = "Closes #1, fixes PAY-2, `resolves o/n#3` [skip ci]\n```\nFixed: https://git.test/o/n/issues/4\n```"
    safe = "Closes `#1`, fixes `PAY-2`, `resolves (o/n#3)` (skip ci)\n```\nFixed: (https://git.test/o/n/issues/4)\n```"
    assert inert(text) == safe
    assert inert_plain(text).partition("\n")[0] == safe.partition("\n")[0]


@given(st.lists(PIECES, max_size=30).map("".join))
def test_inert_text_renders_as_nothing_that_acts(text):
    safe = inert(text)
    assert re.sub(r"[`\s]", "", safe) == re.sub("[`\\s\0\u200b]", "", text)
    for each in (safe, quoted(text), inert_line(text, 20)):
        outside_code = re.sub(r"(?s)<code.*?</code>", "x", MARKDOWN.render(f"{each}\n\nOurs"))
        assert not re.search(r"<a |<img|<!--|@\w|#\d|://|(?m:(^|<p>)/\w)", outside_code)
        assert outside_code.endswith("<p>Ours</p>\n")
    assert (marker_of(safe), marker_of(marked(safe, "met-1"))) == ("", "met-1")
