"""Importing a module registers its pages with Django admin."""

from relay.admin import decisions, webhooks

__all__ = ["decisions", "webhooks"]
