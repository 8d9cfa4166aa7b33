from django import template

from goals import reverting
from goals.pages import diffs

register = template.Library()
register.filter(reverting.has_changes)
register.filter(reverting.not_undone)
register.filter(diffs.by_file)
