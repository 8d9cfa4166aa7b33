"""Tells other systems when a goal needs a person or ends. docs/reference/webhooks.md is the manual.

`dispatch` turns audit events into deliveries, `sending` makes the requests, and `messages` words and signs them.
"""
