"""Sums lines of results up, against the targets."""

from collections import Counter
from statistics import median

from tests.bench.figures import Figure


def figures(rows):
    proved = [row for row in rows if "outcome" in row]
    outcomes, levels = (_tally(row[key] for row in proved) for key in ("outcome", "level"))
    yield _count("commits whose suite is red by itself, left out", [row for row in rows if not row["green"]], rows)
    yield Figure("commits proved", len(proved), None, f"{outcomes}; {levels}")
    yield _count("  that fail", [row for row in proved if row["outcome"] in ("fail", "error")], proved, 0)
    reviewed = [row for row in proved if row["outcome"] == "review"]
    yield _count("  that go to review", reviewed, proved)
    yield _count("    and rewrite no line of a test", [row for row in reviewed if not row["editsTests"]], reviewed, 0)

    mapped = [row for row in proved if row["lines"] and row["lines"]["changed"]]
    tested = [row for row in mapped if row["changesCode"] and row["addsTests"]]
    yield from _median("share to read, with code and tests", tested, "lines", "toRead", "changed", 0.25)
    timed = [row for row in proved if "outcome" in row["seconds"]]
    for name, some in (("", timed), (", where code changed", [row for row in timed if row["changesCode"]])):
        yield from _median(f"outcome, to one run{name}", some, "seconds", "outcome", "suite", None if name else 2)
        yield from _median(f"whole map, to one run{name}", some, "seconds", "map", "suite", None if name else 6)

    harmed = [row for row in proved if row.get("harm") and row["harm"]["outcome"] != "fail"]
    hidden = [row for row in harmed if set(row["harm"]["states"]) <= {"held", "inert"}]
    yield _count("harmful lines that the suite misses, not to be read", hidden, harmed, 0)
    hollow = [row for row in proved if row.get("hollow") and row["hollow"]["outcome"] != "fail"]
    yield _count("hollow tests that count", [row for row in hollow if row["hollow"]["counted"]], hollow, 0)
    dropped = [row for row in proved if row.get("hunk")]
    missed = [row for row in dropped if not row["hunk"]["noticed"]]
    yield _count("dropped hunks that the suite misses", missed, dropped)
    yield _count("  of which the map held a part", [row for row in missed if row["hunk"]["held"]], missed)


def _count(what, rows, among, limit=None):
    return Figure(what, len(rows), limit, f"of {len(among)} {' '.join(row['commit'][:7] for row in rows[:8])}")


def _median(what, rows, group, above, below, limit):
    if rows:
        pairs = [(row[group][above], row[group][below]) for row in rows]
        sides = " against ".join(f"{median(side):.3g}" for side in zip(*pairs, strict=True))
        yield Figure(what, float(median(a / b for a, b in pairs)), limit, f"median of {len(rows)}; {sides} {group}")


def _tally(values):
    return ", ".join(f"{count} {value}" for value, count in Counter(values).most_common() if value)
