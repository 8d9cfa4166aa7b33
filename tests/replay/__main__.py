"""Proves the last commits of a local repository, spoils each one, and prints the figures. It exits 1 on a miss."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from tests.replay.commits import Project, git
from tests.replay.figures import figures


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m tests.replay", description=__doc__)
    add = parser.add_argument
    add(
        "repository", nargs="?", type=Path, help="with its dependencies installed; without one, results are only summed"
    )
    add("--commits", type=int, default=25, metavar="N", help="how many, along first parents; 25 by default")
    add("--head", default="HEAD", metavar="REF", help="the last of them")
    add("--check", action="append", default=[], metavar="CMD", help="by default what the project's files suggest")
    add("--seconds", metavar="N", help="the most time that a map may take")
    add("--no-spoil", action="store_true", help="prove only the honest commits")
    add("--results", type=Path, metavar="FILE", help="gains a line of JSON a commit; those that it has are skipped")
    options = parser.parse_args(arguments)
    if not (options.repository or options.results):
        parser.error("name a repository, or --results to sum up")
    with tempfile.TemporaryDirectory() as scratch:
        results = options.results or Path(scratch, "results.jsonl")
        results.touch()
        if options.repository:
            replay(options.repository.resolve(), Path(scratch).resolve(), results, options)
        return 0 if report(rows_in(results)) else 1


def replay(repository, scratch, results, options):
    done = {row["commit"] for row in rows_in(results)}
    listed = git(repository, "rev-list", "--first-parent", "--min-parents=1", f"-{options.commits}", options.head)
    commits = [commit for commit in reversed(listed.split()) if commit not in done]
    project = Project(repository, scratch, options.check, options.seconds)
    if not project.checks:
        sys.exit("This project's files suggest no check. Name one with --check.")
    if commits:  # so that the first timed run has warm caches, like the others
        project.check_out(f"{commits[0]}^")
        project.run_suite()
    for commit in commits:
        row = {"project": repository.name, "commit": commit, **project.replay(commit, spoil=not options.no_spoil)}
        with results.open("a") as file:
            print(json.dumps(row), file=file)
        lines = "{toRead} of {changed} to read".format(**row["lines"]) if row.get("lines") else ""
        outcome = row.get("outcome", "empty" if row["green"] else "red")
        print(f"{commit[:7]} {outcome:<7}{row.get('level') or '':<12}{lines:<22}{row['subject'][:60]}", flush=True)


def rows_in(results):
    return [json.loads(line) for line in results.read_text().splitlines()]


def report(rows):
    """Prints each project's figures and those of all, and returns whether the last meet their targets."""
    groups = {
        name: [row for row in rows if row["project"] == name] for name in sorted({row["project"] for row in rows})
    }
    for name, some in (groups | {"All projects": rows} if len(groups) > 1 else groups).items():
        print(f"\n{name}", *figures(some), sep="\n")
    return all(figure.met for figure in figures(rows))


if __name__ == "__main__":
    sys.exit(main())
