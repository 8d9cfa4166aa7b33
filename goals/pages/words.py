"""The record's words as a reader sees them.

The controller writes English, since models and programs read it too, and a record is never rewritten. So a page
recognises its sentences and shows each in the reader's language. Whatever it does not recognise stays as it is.
"""

import re
from functools import cache

from django.utils.translation import gettext, gettext_noop
from django.utils.translation import gettext_lazy as _

from goals.control.measuring import HIDDEN_FAILED
from goals.models import PauseReason, Status

FAILED_NOTICE = gettext_noop("“%(title)s” (%(goal)s) failed in round %(number)s.")

# A fixed sentence needs no entry if it is marked with gettext_noop where it is written. When the wording of a sentence
# changes, keep its old entry for what is already stored.
SENTENCES = (
    # Notices and decisions
    FAILED_NOTICE,
    gettext_noop("“%(title)s” (%(goal)s) is %(state)s after round %(number)s."),
    gettext_noop("The standing decision of %(admin)s has ended, since they are no longer an admin."),
    gettext_noop("Goals wait for a person."),
    gettext_noop("Not met after %(number)s rounds in all (maxRounds)."),
    gettext_noop("Not met after %(number)s rounds in a row (roundsPerSubgoal)."),
    gettext_noop("Round %(number)s ended with the same files and the same failing checks as round %(other)s."),
    gettext_noop("Round %(number)s ended with the same gaps as round %(other)s."),
    gettext_noop("Round %(number)s undid round %(other)s."),
    gettext_noop("The round was stopped before it finished. Its edits stay in the goal's copy."),
    gettext_noop("The %(role)s agent fell back from %(model)s to the session model (%(trigger)s):"),
    gettext_noop("The goal's budget of %(amount)s tokens is spent (%(used)s used)."),
    gettext_noop("The goal's budget of %(amount)s minutes is spent (%(used)s used)."),
    gettext_noop("The goal's budget of $%(amount)s is spent ($%(used)s used)."),
    gettext_noop("The organisation's monthly budget of %(amount)s tokens is spent (%(used)s used)."),
    gettext_noop("The organisation's monthly budget of %(amount)s minutes is spent (%(used)s used)."),
    gettext_noop("The organisation's monthly budget of $%(amount)s is spent ($%(used)s used)."),
    gettext_noop("A money budget needs the price of %(model)s, which is not known."),
    gettext_noop("An admin can enter it under Prices in the organisation's settings."),
    gettext_noop("It comes after “%(title)s” (%(goal)s), which was cancelled."),
    gettext_noop("It comes after “%(title)s” (%(goal)s), whose branch was closed."),
    # The map's summary
    gettext_noop("Your tests hold the one changed line."),
    gettext_noop("Your tests do not hold the one changed line."),
    gettext_noop("The one changed line is a new test, comment or prose."),
    gettext_noop("Your tests hold %(held)s of the %(changed)s changed lines, and 1 is a new test, comment or prose."),
    gettext_noop(
        "Your tests hold %(held)s of the %(changed)s changed lines, and %(inert)s are new tests, comments or prose."
    ),
    gettext_noop("Your tests hold %(held)s of the %(changed)s changed lines."),
    gettext_noop("Read these %(number)s."),
    gettext_noop("No line changed."),
    # Subgoals and gaps
    gettext_noop("Close these gaps:"),
    gettext_noop("Do these next:"),
    gettext_noop("A person sent the result back. Act on their note:"),
    gettext_noop("Reconcile this goal's work with what has changed in the workspace, keeping the intent of both."),
    gettext_noop("Not met:"),
    gettext_noop("The check `%(command)s` failed with exit code %(code)s."),
    gettext_noop("The check `%(command)s` timed out."),
    gettext_noop("The check `%(command)s` does not count as passing."),
    gettext_noop("The check `%(command)s` could not start, so it says nothing about the work."),
    gettext_noop("Failing tests: %(names)s."),
    gettext_noop("Of those, these failed before the work too: %(names)s."),
    gettext_noop("The check `%(command)s` cannot run, and could not before the work."),
    gettext_noop("If it is mistyped, revise the goal's checks, or correct the board's. Else answer to go on."),
    gettext_noop("The verifier finds the objective met."),
    gettext_noop("The only tests that fail did so before the work too: %(names)s."),
    gettext_noop("A person can accept them as known on the goal's page, or send the goal back to mend them."),
    gettext_noop("Its output ends:"),
    gettext_noop("Protected paths were changed, and have been put back: %(names)s. Do the work without touching them."),
    gettext_noop("Conflicts are not resolved: %(names)s. Remove the markers and the versions set aside."),
    gettext_noop("The task agent reported that it is not done."),
    gettext_noop("The checks pass only with changes to the tests or to how they run: %(names)s."),
    gettext_noop("These tests are gone or skipped: %(names)s."),
    gettext_noop("Tests that ran before any work are now gone or skipped: %(names)s."),
    gettext_noop(
        "It passes only with changes to ignored files, which never replace those in the workspace: %(names)s."
    ),
    gettext_noop(
        "The work stops ignoring files of the workspace, so it lands only when a person confirms it: %(names)s."
    ),
    gettext_noop("A hidden check could not start. Its result, which only people see, has the cause."),
    gettext_noop("%(path)s seems to be UTF-16, so agents are not given it. Save it as UTF-8."),
    # What a round waits for
    gettext_noop("the last round of %(goal)s to finish"),
    gettext_noop("a change to its files to finish (%(kind)s)"),
    gettext_noop("another goal to land"),
    gettext_noop("its turn, since the machine is busy with other checks"),
    gettext_noop("one of the organisation's %(number)s places for rounds (maxConcurrentRounds)"),
    gettext_noop("the model's provider, and will go on by itself."),
    gettext_noop("the repository, and will go on by itself."),
    gettext_noop("“%(goals)s) and %(number)s more to be confirmed"),
    gettext_noop("“%(goals)s) and %(number)s more to be merged"),
    gettext_noop("“%(goals)s) to be confirmed"),
    gettext_noop("“%(goals)s) to be merged"),
    # Failures
    gettext_noop("The provider's quota or credit is used up"),
    gettext_noop("The provider's rate limit was reached"),
    gettext_noop("The provider refused the API key"),
    gettext_noop("The provider refused the request"),
    gettext_noop("The provider could not be reached"),
    gettext_noop("The provider failed"),
    gettext_noop("The provider has no such model, or its base URL is wrong"),
    gettext_noop("The provider's answer could not be read; check its base URL"),
    gettext_noop("The provider's base URL redirects elsewhere"),
    gettext_noop("The provider may not be reached:"),
    gettext_noop("The conversation is too long for the model"),
    gettext_noop("An internal error:"),
    gettext_noop("Triage could not finish."),
    gettext_noop("The workspace %(path)s does not exist."),
    gettext_noop("Its worker died or froze more than %(number)s times."),
    gettext_noop(
        "The work has not landed, since it conflicts with the workspace in: %(names)s. A round can resolve that."
    ),
    gettext_noop("The work has not landed."),
    # Warnings
    gettext_noop("The settings have no role “%(role)s”, so the task agent has the default model."),
    gettext_noop("The round's changes could not be measured, nor protected paths put back."),
    gettext_noop("The folder has uncommitted changes. They stay there, and this goal works without them."),
    gettext_noop("The changes hold a secret. It is in the files, and shows as [masked] here and in downloads."),
    gettext_noop("The workspace's .git changed during this round. This sandbox can only report that, not prevent it."),
    gettext_noop("Ignored paths are not merged: %(paths)s. They are kept in %(folder)s for a week."),
    gettext_noop("This changes CI definitions, which run with the repository's secrets: %(names)s."),
    gettext_noop("A person has to confirm it."),
)
# These are written to the agent. A person can see the tests that they speak of.
FOR_PEOPLE = {
    HIDDEN_FAILED: _("A hidden check failed. The agent is not told which, or how."),
    "The work fails tests that were written from the objective alone, which you cannot see.": _(
        "The work fails the examiner’s tests."
    ),
}
ACCESS = (
    gettext_noop("run without a sandbox"),
    gettext_noop("use the network"),
    gettext_noop("use nothing beyond the sandbox"),
    gettext_noop("reach %(name)s"),
    gettext_noop("read %(name)s"),
    gettext_noop("write to %(name)s"),
    gettext_noop("use the tool %(name)s"),
)
_BETWEEN = re.compile(r"\s*(?:- )?")
_LINE, _SENTENCE = re.compile(r".*"), re.compile(r".*?\.(?= )|.*")
# A goal's id after its title, and a setting's name in the API. No page uses either.
_FOR_PROGRAMS = re.compile(r" ?[(（](%\(goal\)s|[a-z]+[A-Z][A-Za-z]+)[)）]")
_OUTPUT = re.compile(r" Its output ends:\n.*?(?=\n- |\Z)", re.DOTALL)


def in_my_language(stored: str | None) -> str:
    text, position = stored or "", 0
    shown: list[str] = []
    while position < len(text):
        between = _at(_BETWEEN, text, position)
        said, position = _next_sentence(text, position + len(between))
        after_chinese = between == " " and bool(shown) and shown[-1].endswith(("。", "："))
        shown += ["" if after_chinese else between, said]
    return "".join(shown)


def access_in_my_language(described: object) -> str:
    """For what `Access.describe` wrote."""
    return ", ".join(_part_of_access(part) for part in str(described).split(", "))


def _part_of_access(part: str) -> str:
    for phrase in ACCESS:
        opening, has_name, _rest = phrase.partition("%(name)s")
        if part == phrase or (has_name and part.startswith(opening)):
            return gettext(phrase) % {"name": part.removeprefix(opening)}
    return part


def in_short(stored: str) -> str:
    """On one line: without the output of checks, and with a list run together."""
    return " ".join(_OUTPUT.sub("", stored).replace("\n- ", " ").split())


def _next_sentence(text: str, position: int) -> tuple[str, int]:
    """Returns the sentence at that position, translated if it is known, and where it ends."""
    for sentence, reworded in FOR_PEOPLE.items():
        if text.startswith(sentence, position):
            return str(reworded), position + len(sentence)
    for sentence in SENTENCES:
        if found := _pattern(sentence).match(text, position):
            values = found.groupdict()
            wording = FAILED_NOTICE if values.get("state") == Status.FAILED else sentence
            values["state"] = _state(values.get("state", ""))
            return _FOR_PROGRAMS.sub("", gettext(wording)) % values, found.end()
    line, first = _at(_LINE, text, position), _at(_SENTENCE, text, position)
    if line.endswith(".") and gettext(line) != line:
        return gettext(line), position + len(line)
    return gettext(first) if first.endswith(".") else first, position + len(first)


def _at(pattern: re.Pattern[str], text: str, position: int) -> str:
    return found[0] if (found := pattern.match(text, position)) else ""


@cache
def _pattern(sentence: str) -> re.Pattern[str]:
    """Each value runs up to the words that follow it. The groups are atomic, so no text makes matching slow."""
    opening, *rest = re.split(r"%\((\w+)\)s", sentence)
    pattern, end = re.escape(opening), r"(?=\s|\Z)"
    for name, words in zip(rest[::2], rest[1::2], strict=True):
        value = r"[^`]+?" if name == "command" else ".+?"
        pattern += f"(?>(?P<{name}>{value}){re.escape(words)}{end if name == rest[-2] else ''})"
    return re.compile(pattern + end)


def _state(stored: str) -> str:
    """From `paused (round-cap)` to `paused (out of rounds)`."""
    labels = dict(PauseReason.choices + Status.choices)
    return re.sub(r"[\w-]+", lambda word: str(labels.get(word[0], word[0])).lower(), stored)
