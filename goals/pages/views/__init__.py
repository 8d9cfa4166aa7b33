"""Thin views: each finds its subject, then shows a projection or calls one action."""
