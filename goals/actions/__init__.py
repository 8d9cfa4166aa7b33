"""Every change to goals, rounds and conversations: authorised, locked, saved and audited together.

A function that takes `actor` and says nothing else is a whole action. One that says "under the lock" is a part of
one, and its caller holds the board's lock.
"""
