"""How text and numbers are written on a page."""

import json
import re
from functools import lru_cache

import nh3
from django.utils.html import escape
from django.utils.safestring import SafeString, mark_safe
from django.utils.translation import gettext as _
from markdown_it import MarkdownIt

from cybernetics.masking import visible

# An image would tell its host who is reading, and what a model put in its address, so it is left as a link.
_PARSER = MarkdownIt("js-default", {"breaks": True}).disable("image")
_CLEANER = nh3.Cleaner(
    tags=nh3.ALLOWED_TAGS - {"img", "area", "map"},
    url_schemes={"http", "https", "mailto"},
    link_rel="noopener noreferrer nofollow",
)


@lru_cache(maxsize=256)
def markdown(text: str) -> SafeString:
    return mark_safe(_CLEANER.clean(_PARSER.render(text)))


def with_code(text: str) -> SafeString:
    """Only backticks are read. Markdown would spoil the commands and output in such a text."""
    return mark_safe(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", escape(text)))


def money(usd: float | None) -> str:
    if usd is None:
        return _("price unknown")
    return f"${usd:,.4f}" if 0 < usd < 0.1 else f"${usd:,.2f}"


def short_number(count: float) -> str:
    if count >= 999_500:
        return f"{count / 1e6:,.1f}".removesuffix(".0") + "M"
    return f"{count / 1e3:.3g}k" if count >= 1000 else f"{count:g}"


def duration(seconds: float) -> str:
    if seconds < 60:
        return _("%(seconds)s s") % {"seconds": f"{seconds:.1f}"}
    return _("%(minutes)s min") % {"minutes": f"{seconds / 60:,.1f}".removesuffix(".0")}


def plain(value: object) -> str:
    """A stored JSON value, for people."""
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return "\n".join(value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def arguments(given: str | dict[str, object]) -> list[tuple[str, str]]:
    """A tool call's arguments by name. What a model wrote that is not a JSON object is shown as it is."""
    try:
        parsed = json.loads(given) if isinstance(given, str) else given
    except (ValueError, RecursionError):
        parsed = None
    pairs = parsed.items() if isinstance(parsed, dict) else [("", given)]
    return [(visible(name), visible(plain(value))) for name, value in pairs]
