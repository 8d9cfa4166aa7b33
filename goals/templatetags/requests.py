"""For the cards on which people decide what agents ask."""

from django import template
from django.utils.safestring import SafeString

register = template.Library()

LONG_LINES = 12
LONG_CHARACTERS = 600


@register.filter
def line_count(text: str) -> int:
    return len(text.splitlines())


@register.filter
def scrolls_if_long(text: str) -> SafeString:
    """The attributes of an element that keeps to a card's height, and that a keyboard can scroll."""
    is_long = len(text) > LONG_CHARACTERS or line_count(text) > LONG_LINES
    return SafeString('data-long tabindex="0"' if is_long else "")
