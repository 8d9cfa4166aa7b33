"""Importing a module registers its pages with Django admin."""
