"""Every change to organisations, members, boards and settings: authorised, saved and audited together."""
