import io

from markdown_it import MarkdownIt
from rich.console import Console

from gate.proof import showing
from gate.proof.results import Check, Harness, Judgement, NewTests, Part, Proof

OLD = b"def price(n):\n    return n\n"
NEW = b"def price(n):\n    log(n)\n    return n * 2\n"
ODD = "```\x1b[2J [bold]@everyone</b> #1"


def blocks(parts, *, new=NEW, proving=("test_doubles",)):
    proof = Proof(
        level="self-tested", reasons=[], summary="Read these.", parts=parts, new_tests=NewTests(proving=list(proving))
    )
    return list(showing.of_proof(proof, [], lambda path: OLD, lambda path: new))


def in_terminal(shown):
    console = Console(file=io.StringIO(), width=200)
    console.print(showing.for_terminal(shown))
    return console.file.getvalue()


def test_the_sentence_leads_and_only_the_lines_to_read_follow_with_the_untested_first():
    text = in_terminal(
        blocks(
            [
                Part(path="a.py", start=1, end=1, state="held", added=1),
                Part(path="a.py", start=3, end=3, state="exercised", added=1, removed=1, old_start=2),
                Part(path="a.py", start=2, end=2, state="untested", added=1),
            ]
        )
    )

    order = ["Read these.", "a.py:2", "+    2      log(n)", "a.py:3", "-    2      return n\n", "test_doubles"]
    assert sorted(order, key=text.index) == order
    assert "def price" not in text


def test_what_files_and_tests_say_stays_text():
    shown = blocks([Part(path=ODD, start=1, end=1, state="untested", added=1)], new=ODD.encode(), proving=[ODD])
    shown += showing.of_checks([Check(command=ODD, passed=False, exit_code=1, output=ODD, note=ODD)])

    assert in_terminal(shown).count("[bold]@everyone") == 6
    assert "\x1b" not in in_terminal(shown)
    tokens = MarkdownIt().parse(showing.as_markdown(shown, lambda part: "https://forge.test/a b)#L1"))
    inline = [child for token in tokens for child in token.children or []]
    assert {child.type for child in inline} == {"text", "code_inline", "link_open", "link_close"}
    assert [child.attrs["href"] for child in inline if child.attrs] == ["https://forge.test/a%20b%29#L1"]
    assert not any("@everyone" in child.content for child in inline if child.type == "text")
    assert sum("@everyone" in token.content for token in tokens if token.type == "fence") == 3


def test_a_long_result_is_cut_with_a_count_and_fits_in_a_comment():
    parts = [Part(path=f"{number}.py", start=1, end=100, state="untested", added=100) for number in range(100)]

    text = showing.as_markdown(blocks(parts, new=(b"x" * 500 + b"\n") * 100, proving=map(str, range(200))))

    assert "… and 80 more" in text
    assert "More lines to read (8,500)" in text
    assert "… and 190 more" in text
    assert len(text) < 65_000
    assert (text.count("untested: "), text.count("```diff")) == (15, 3)
    endless = showing.as_markdown([showing.Block("word " * 100)] * 1000)
    assert (len(endless) < 40_000, endless.endswith("too long to show here.\n\n")) == (True, True)


def test_only_checks_that_pass_by_themselves_are_a_success_and_what_fails_is_never_folded():
    passes, fails = (Check(command="make test", passed=each, exit_code=0, output="") for each in (True, False))
    weak, none = (Proof(level=level, reasons=[]) for level in ("weak", "none"))
    results = [
        Judgement(checks=[passes], proof=weak),
        Judgement(checks=[], proof=none),
        Judgement(checks=[fails]),
        Judgement(checks=[passes], proof=weak, harness=Harness(needs_permission=True)),
    ]

    assert [showing.status(each)[0] for each in results] == ["success", "pending", "failure", "failure"]
    assert showing.status(results[0])[1] == "Proof: weak. The checks pass."
    shown = [showing.as_markdown(showing.of_judgement(each, None, None)).partition("<details>")[0] for each in results]
    assert ["make test" in each for each in shown] == [False, False, True, False]
