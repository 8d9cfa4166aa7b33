"""Shows results to people. They are first put into blocks, which are then written for a terminal or as Markdown."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Literal
from urllib.parse import quote

from rich.text import Text

from gate.proof.markdown import code, disarmed, fenced, inert
from gate.proof.results import Check, Harness, Judgement, Part, Proof

# Text from files and commands must not be able to move the cursor, or to reorder what is shown.
CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
MOST_PLACES, MOST_LINES, MOST_NAMES, LONGEST_LINE = 15, 20, 10, 160
MOST_EXCERPTS, LONGEST_MARKDOWN = 3, 35_000
WHY = {
    "untested": "No check notices this.",
    "harness": "It changes an existing test, how tests run, or what agents are told.",
    "untried": "Time ran out, or it cannot be taken apart.",
    "exercised": "The checks pass without it, but notice when it is broken.",
}
"""The states that are to be read, in the order in which they are shown."""
EXAMS = {
    "passed": "Exam: passed. An examiner wrote its tests from the objective, without seeing the work.",
    "set-aside": "Exam: set aside. The work fails it, and the verifier finds the exam wrong:",
    "none": "Exam: none.",
}
PARTLY_UNTESTED = "The checks need this, but still pass with {}."

Reader = Callable[[str], bytes | None]
"""Returns the content of the file at a path, or None if there is none."""


@dataclass(frozen=True)
class Block:
    """One line, and what it quotes."""

    text: str
    style: str = ""
    """As rich names it. A bold block begins a section."""
    subject: str = ""
    """A command or a place, which leads the line."""
    quoted: Sequence[str] = ()
    part: Part | None = None
    """Set if `quoted` is a diff, which begins with this part."""
    folded: bool = False
    """Whether Markdown shows it only to a reader who asks for more."""


def status(found: Judgement) -> tuple[Literal["pending", "success", "failure"], str]:
    """Returns the state and the description of a commit status. What nothing has checked is never a success."""
    if not found.passed:
        return "failure", "A check does not pass."
    if found.harness.needs_permission:
        return "failure", "The checks pass only with changes to the tests, or to how they run."
    if not found.proof or found.proof.level == "none":
        return "pending", "Proof: none. No check has tested this change, so read all of it."
    return "success", f"Proof: {found.proof.level}. {found.proof.summary or 'The checks pass.'}"


def of_judgement(found: Judgement, old: Reader, new: Reader) -> Iterator[Block]:
    """Yields all that a pull request is told of the engine's result."""
    if found.proof:
        yield from of_proof(found.proof, found.checks, old, new)
    if found.checks:
        yield Block("The checks", "bold", folded=all(check.passed for check in found.checks))
    yield from of_checks(found.checks, found.harness)
    before = [Check(command=each.command, output="", **dict(each.before)) for each in found.checks if each.before]
    if before:
        yield Block("The checks before the change", "bold", folded=True)
        yield from (replace(block, folded=True) for block in of_checks(before))


def of_checks(checks: Iterable[Check], harness: Harness | None = None) -> Iterator[Block]:
    """Yields each check's result, and then the changes to the harness that a person should know of."""
    for check in checks:
        counts = check.tests.model_dump(exclude={"failing"}) if check.tests else {}
        tests = ", ".join(f"{count:,} {outcome}" for outcome, count in counts.items() if count)
        if check.passed:
            yield Block(f"✓ {tests or 'passed'}", "green", check.command, folded=True)
        else:
            causes = {"flaky": check.flaky, "could not start": check.start_error, "timed out": check.timed_out}
            cause = next((cause for cause, applies in causes.items() if applies), tests or "failed")
            yield Block(f"✗ {cause}. {check.note}" if check.note else f"✗ {cause}", "red", check.command)
            yield from _names("Failing:", check.tests.failing if check.tests else [])
            if output := check.output.strip().splitlines()[-MOST_LINES:]:
                yield Block("Its output ends:", quoted=output)
        if check.figures:
            yield Block(
                "Its figures:",
                quoted=[line for old, new in check.figures for line in (f"before  {old}", f"after   {new}")],
            )
        yield from _names("Tests that are gone or skipped:", check.lost)
    if harness and harness.needs_permission:  # else the map shows them
        changes = [str(each) for each in harness.to_read if not each.keeps_tests] or list(map(str, harness.changes))
        yield from _names("Changes to the tests, or to how they run:", changes)


def of_proof(proof: Proof, checks: Iterable[Check], old: Reader, new: Reader) -> Iterator[Block]:
    """Yields the map's sentence, the lines to read, the level, the tests that turned, and the exam."""
    if proof.summary:
        yield Block(proof.summary, "bold")
    to_read = sorted((part for part in proof.parts if part.is_to_read), key=lambda part: list(WHY).index(part.state))
    places = [list(parts) for _key, parts in groupby(to_read, lambda part: (part.state, part.path, part.unnoticed))]
    for parts in places[:MOST_PLACES]:
        first = parts[0]
        diff = _cut(list(_diff(parts, _lines(old(first.path)), _lines(new(first.path)))), MOST_LINES)
        why = PARTLY_UNTESTED.format(first.unnoticed) if first.unnoticed else WHY[first.state]
        yield Block(f"{first.state}: {why}", "yellow", f"{first.path}:{first.start}", diff, first)
    if rest := [part for parts in places[MOST_PLACES:] for part in parts]:
        paths = list(dict.fromkeys(part.path for part in rest))
        yield from _names(f"More lines to read ({sum(part.size for part in rest):,}) are in:", paths)

    yield Block(f"Proof level: {proof.level}", "bold yellow" if proof.level in ("none", "weak") else "bold green")
    yield from map(Block, proof.reasons)
    turned = [*(name for check in checks for name in check.fixed), *proof.new_tests.proving]
    yield from _names("These fail without the change, and pass with it:", list(dict.fromkeys(turned)))
    yield from _names("These new tests pass without it too:", proof.new_tests.idle, folded=True)
    exam = proof.exam
    if exam.outcome != "none" or exam.reason:
        yield Block(f"{EXAMS[exam.outcome]} {exam.reason}".strip(), "green" if exam.outcome == "passed" else "yellow")


def for_terminal(blocks: Iterable[Block]) -> Text:
    """Returns text for a rich console. It ends with a line break."""
    text = Text()
    for block in blocks:
        is_heading = "bold" in block.style
        text.append("\n" if is_heading or block.part else "").append("" if is_heading else "  ")
        if block.subject:
            text.append(_plain(block.subject), "bold").append("  ")
        text.append(_plain(block.text), block.style).append("\n")
        for line in block.quoted:
            style = {"+": "green", "-": "red"}.get(line[:1], "dim") if block.part else "dim"
            text.append(f"    {_plain(line, LONGEST_LINE)}\n", style)
    return text


def as_markdown(blocks: Iterable[Block], link: Callable[[Part], str] | None = None) -> str:
    """Returns Markdown in which no quoted text is markup or a mention. `link` gives the address of a part.

    Only the first places to read show their lines. What would not fit in a forge's comment is left out, and it says so.
    """
    shown, folded, places = list[str](), list[str](), 0
    for block in sorted(blocks, key=lambda block: block.folded):
        places += bool(block.part)
        is_brief = block.part and places > MOST_EXCERPTS
        paragraph = _paragraph(replace(block, quoted=()) if is_brief else block, link)
        if sum(map(len, [*shown, *folded, paragraph])) > LONGEST_MARKDOWN:
            shown.append("The rest is too long to show here.")
            break
        (folded if block.folded else shown).append(paragraph)
    if folded:
        shown += ["<details><summary>More</summary>", *folded, "</details>"]
    return disarmed("".join(f"{paragraph}\n\n" for paragraph in shown))


def _paragraph(block: Block, link: Callable[[Part], str] | None) -> str:
    line = inert(_plain(block.text))
    if block.subject:
        subject = code(_plain(block.subject))
        if link and block.part:
            subject = f"[{subject}]({quote(link(block.part), safe=':/?#=&%')})"
        line = f"{subject} {line}"
    if block.quoted:
        quoted = "\n".join(_plain(each, LONGEST_LINE) for each in block.quoted)
        line += "\n\n" + fenced(quoted, "diff" if block.part else "text")
    return f"### {line}" if "bold" in block.style else line


def _diff(parts: Sequence[Part], old: list[str], new: list[str]) -> Iterator[str]:
    """Yields the numbered lines that these parts of one file remove and add, with a mark at each gap."""
    for index, part in enumerate(parts):
        if index and part.start > parts[index - 1].end + 1:
            yield "     ⋮"
        for sign, lines, start, count in (("-", old, part.old_start, part.removed), ("+", new, part.start, part.added)):
            for number, line in enumerate(lines[start - 1 : start - 1 + count], start):
                yield f"{sign}{number:>5}  {line}"


def _lines(content: bytes | None) -> list[str]:
    text = (content or b"").decode(errors="replace")
    return [line.removesuffix("\r").expandtabs(4) for line in text.split("\n")]


def _names(title: str, names: Sequence[str], *, folded: bool = False) -> Iterator[Block]:
    if names:
        yield Block(title, quoted=_cut(names, MOST_NAMES), folded=folded)


def _cut(lines: Sequence[str], most: int) -> Sequence[str]:
    return [*lines[:most], f"… and {len(lines) - most:,} more"] if len(lines) > most + 1 else lines


def _plain(text: str, longest: int = 1000) -> str:
    return CONTROL_CHARACTERS.sub("�", text if len(text) <= longest else f"{text[:longest]}…")
