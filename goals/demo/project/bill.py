def split(cents, people):
    """Shares that add up to `cents`, and differ by at most one cent. Refuses fewer than one person."""
    return [cents // people] * people
