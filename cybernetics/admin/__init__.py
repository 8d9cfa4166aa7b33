"""Importing a module registers its pages with Django admin."""

from cybernetics.admin import organisations, prices, providers, users

__all__ = ["organisations", "prices", "providers", "users"]
