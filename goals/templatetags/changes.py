from django import template

from goals import reverting

register = template.Library()
register.filter(reverting.has_changes)
register.filter(reverting.not_undone)
