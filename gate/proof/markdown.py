"""Writes text for a forge so that it reads as it was written, and does nothing there.

A word that a forge would act on, or would show otherwise, goes into a code span. No hidden character is added.
"""

import re
from itertools import count

UNSEEN = re.compile(r"[\x00-\x08\x0e-\x1f\x7f\u200b\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
FENCED = re.compile(r"^( *)(`{3,})(\w*)\n(.*?)\n *\2 *$", re.MULTILINE | re.DOTALL)
SPAN = re.compile(r"(?<!`)(?P<fence>`{1,3})(?!`).+?(?<!`)(?P=fence)(?!`)")
BOLD = re.compile(r"^\*\*(?=\w)|(?<=[^*/])\*\*(?=[.,:]?$)")
TABLE_RULE = re.compile(r"(?<=.\n)(?=.*-)[-|:> \t]+$", re.MULTILINE)
CLOSES = r"(?i:\b(?:clos|fix|resolv|implement|reopen)(?:e|es|ed|s|ing)?:?\s+(?:issues?\s+)?)"
TRACKER_KEY = r"[A-Z][A-Z\d_]+-\d+"
WORD = re.compile(rf"(?P<closes>{CLOSES}(?={TRACKER_KEY}))?(?P<word>(?:{SPAN.pattern}|\S)+)")
REFERS = re.compile(r"@\S|[#!%&$]\d|\bGH-\d|/(issues|pulls?|merge_requests)/\d|-(by|checks)\s*(:|$)", re.IGNORECASE)
"""Mentions, references, and the trailers that credit a person or skip CI. They act in a commit message too."""
MARKUP = re.compile(
    r"""
      [`\\] | \S\* | \*\S | (?<![^\W_])_ | _(?![^\W_]) | ~ | \$\S   # code, escapes, emphasis, formulas
    | < \S | &[#\w] | [#%]["\w] | :\w+:                             # HTML, entities, labels, emoji
    | \][(:\[] | \[\[ | \[\w+: | :// | www\.                        # links and images
    | ^/\w | ^>>>                                                   # slash commands, GitLab's long quotations
    """,
    re.VERBOSE | re.IGNORECASE,
)
# Forges look for these in the raw text, so code is no shelter. A squash merge may copy a description into its commit.
CLOSING = re.compile(rf"({CLOSES})([\w./-]*[#!]\d+|(?i:GH)-\d+|{TRACKER_KEY}|https?://[^\s`]+/\d+)")
SKIPS_CI = re.compile(r"\[((?:skip|no)[ _-](?:ci|actions)|(?:ci|actions)[ _-]skip)\]", re.IGNORECASE)


def inert(text: str) -> str:
    """Returns a model's or a stranger's Markdown with its headings, lists and code, but no link, image or mention."""
    text, pieces, position = _visible(text), [], 0
    for found in FENCED.finditer(text):
        lines = (line.removeprefix(found[1]) for line in found[4].split("\n"))
        pieces += [_prose(text[position : found.start()]), fenced("\n".join(lines), found[3])]
        position = found.end()
    return disarmed("".join([*pieces, _prose(text[position:])]))


def inert_plain(text: str) -> str:
    """The same for a title or a commit message, where Markdown means nothing and so is left alone."""
    return disarmed(WORD.sub(lambda found: _word(found, is_markdown=False), _visible(text)))


def code(text: str) -> str:
    """Returns one line as a code span."""
    taken = {len(run) for run in re.findall("`+", text)}
    fence = "`" * next(length for length in count(1) if length not in taken)
    return f"{fence} {text} {fence}" if taken else f"{fence}{text}{fence}"


def fenced(text: str, language: str = "text") -> str:
    """Returns the text as a block of code, which nothing in it can end."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"


def disarmed(text: str) -> str:
    """Returns the text with parentheses where even code would close an issue or skip CI, as in `fixes (#1)`."""
    return SKIPS_CI.sub(r"(\1)", CLOSING.sub(r"\1(\2)", text))


def _visible(text: str) -> str:
    return "\n".join(UNSEEN.sub("", text).splitlines())


def _prose(text: str) -> str:
    text = WORD.sub(lambda found: _word(found, is_markdown=True), text)
    if any("|" in span for _fence, span in re.findall(r"(`+)(.+?)(?<!`)\1(?!`)", text)):
        return TABLE_RULE.sub(lambda found: code(found[0].strip()), text)  # a table would split that span at its bar
    return text


def _word(found: re.Match[str], *, is_markdown: bool) -> str:
    """Returns the word, in a code span if what it has outside its own spans would act."""
    word, closes = found["word"], found["closes"] or ""
    outside = BOLD.sub("", SPAN.sub("x", word))
    if closes or REFERS.search(outside) or (is_markdown and MARKUP.search(outside)):
        bare = word.rstrip(".,;") or word
        return closes + code(bare) + word.removeprefix(bare)
    return word
