import json
import os

import pytest

from cybernetics.config import settings_of
from goals.exchange.files import FILE_BYTES
from goals.models import Goal
from goals.projections.goals import goal_detail

SAMPLE = {"cyb-draft", "cyb-final", "cyb-parser", "cyb-choice", "goal-bare"}


def second_board():
    return set(Goal.objects.values_list("pk", flat=True)) - SAMPLE


def skipped(result, causes):
    """Whether just these were named, each with its cause."""
    lines = result.problems.lines
    assert [name for name in causes if not any(name in line and causes[name] in line for line in lines)] == [], lines
    return len(lines) == len(causes)


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")])
def test_files_saved_on_other_systems_read_the_same(team, run_import, folder, encoding, newline):
    for path in folder.iterdir():
        path.write_text(path.read_text("utf-8") + "\n\n", encoding, newline=newline)
    result = run_import()
    assert (result.added.total(), result.problems.lines) == (14, [])
    goal = goal_detail("cyb-final")
    assert (goal["title"], goal["revisions"][0]["reason"]) == ("整理周报", "还要英文版")
    assert list(settings_of(team.organisation.pk).roles) == ["写作"]


def test_odd_text_is_kept_readable(run_import, write_board, folder):
    write_board(
        {"goalId": "one", "title": "cut \ud83d\x00", "brief": None, "paused": {"reason": "no-goal", "note": "Which?"}},
        {"goalId": "two", "title": "长" * 500, "parentGoalId": "one", "paused": {"reason": "failed", "note": "Down."}},
    )
    (folder / "revisions-two.jsonl").write_text('{"from":"one","to":"two","reason":"a\u2028b","at":1.5}', "utf-8")
    assert run_import().problems.lines == []
    one, two = Goal.objects.get(pk="one"), Goal.objects.get(pk="two")
    assert (one.title, one.pause_reason) == ("cut \ufffd\ufffd", "human-input")
    assert (two.title, two.objective, two.status) == ("长" * 79 + "…", "长" * 500, "failed")
    assert two.revision_in.reason == "a\u2028b"


def test_numbers_and_nulls_as_other_programs_write_them(run_import, folder):
    revision = folder / "revisions-cyb-final.jsonl"
    revision.write_bytes(revision.read_bytes().replace(b"1762300100123", b"1762300100"))
    (folder / "round-cyb-parser-2.json").write_text('{"round": 2.0, "report": {"summary": "Read.", "evidence": null}}')
    assert run_import().problems.lines == []
    assert goal_detail("cyb-final")["revisions"][0]["at"].isoformat() == "2025-11-04T23:48:20+00:00"
    assert goal_detail("cyb-parser")["rounds"][1]["report"]["evidence"] == ""


def test_a_broken_goal_costs_only_itself(run_import, write_board, folder):
    broken = {
        "typed": ({"title": 7}, "title: Input should be a valid string"),
        "truth": ({"round": True}, "round: Input should be a valid integer"),
        "negative": ({"round": -1}, "round"),
        "huge": ({"round": 2**40}, "round"),
        "endless": ({"round": "DIGITS"}, "round"),
        "status": ({"status": "done"}, "status"),
        "deep": ({"extra": json.loads("[" * 60 + "]" * 60)}, "nested more than 50"),
        "long": ({"objective": "x" * 100_001}, "objective"),
        "glob": ({"protect": ["../outside"]}, "protect"),
        "blank": ({"checks": [" "]}, "check must not be empty"),
        **{name: ({}, "An id has") for name in ("../up", "a/b", "a b", "a?b", "a..b", "目标", "x" * 65)},
    }
    goals = [{"goalId": name, **keys} for name, (keys, _cause) in broken.items()]
    write_board("text", {"goalId": "whole"}, {"goalId": "whole"}, {"goalId": "a\x1b\n"}, *goals)
    path = folder / "board-second.json"
    path.write_text(path.read_text().replace('"DIGITS"', "9" * 5000))
    causes = {"goal 1:": "not a JSON object", "goal 3 (whole)": "same id", "(a\ufffd\ufffd)": "An id has"}
    assert skipped(run_import(), causes | {f"({name})": cause for name, (_keys, cause) in broken.items()})
    assert second_board() == {"whole"}


def test_a_lineage_that_forks_loops_or_lacks_a_parent_is_named(run_import, write_board):
    parents = {"stray": "root", "heir": "root", "twig": "stray", "a": "b", "b": "a", "self": "self", "orphan": "gone"}
    write_board(
        *({"goalId": goal, "parentGoalId": parent} for goal, parent in parents.items()),
        {"goalId": "root", "supersededBy": "heir"},
        {"goalId": "old", "status": "superseded", "supersededBy": "new"},
        {"goalId": "new", "status": "superseded", "supersededBy": "lost"},
    )
    causes = {"stray": "cannot fork", "orphan": "gone is missing", "new": "here as cancelled"}
    causes |= dict.fromkeys(["twig", "a", "b", "self"], "loops, or breaks off")
    assert skipped(run_import(), {f"({goal})": cause for goal, cause in causes.items()})
    assert second_board() == {"root", "heir", "old", "new"}
    assert [goal_detail(goal)["supersededBy"] for goal in ("root", "old")] == ["heir", "new"]


def test_a_broken_file_costs_only_itself(run_import, folder):
    broken = {
        "board-empty.json": (b"", "not JSON"),
        "board-list.json": (b"[]", "not a JSON object"),
        "board-newer.json": (b'{"version": 2, "sessionId": "s", "goals": []}', "version"),
        "board-goalless.json": (b'{"version": 1, "sessionId": "s", "goals": {}}', "goals"),
        "board-future.json": (b'{"version": 1, "sessionId": "s", "goals": [], "savedAt": 1e400}', "savedAt"),
        "board-deep.json": (b"[" * 1_000_000, "nested"),
        "board-gbk.json": ('{"sessionId": "整理周报"}'.encode("gbk"), "UTF-8"),
        "board-huge.json": (b"", "larger than 50 MB"),
        "round-7.json": (b'{"round": 7}', "name"),
        "round-nobody-1.json": (b'{"round": 1}', "on no board"),
        "round-cyb-parser-2.json": (b'{"round": 3}', "not what its name says"),
        "round-cyb-choice-1.json": (b'{"round": 1, "verdict": {"met": "yes"}}', "verdict.met"),
        "revisions-cyb-parser.jsonl": (
            b'{"from": "cyb-draft", "to": "cyb-parser", "reason": "", "at": 1}',
            "successor",
        ),
    }
    for name, (content, _cause) in broken.items():
        (folder / name).write_bytes(content)
    os.truncate(folder / "board-huge.json", FILE_BYTES + 1)
    os.mkfifo(folder / "board-pipe.json")
    result = run_import()
    assert skipped(result, {name: cause for name, (_content, cause) in broken.items()} | {"board-pipe": "not a file"})
    assert result.added.total() == 14


def test_a_broken_line_costs_only_itself(run_import, folder):
    line = {"ts": 5, "root": "session-4f1c", "path": "native-panel", "outcome": "rejected", "elapsedMs": 1}
    changes = [{"ts": "yesterday"}, {"ts": "0001-01-01T00:00+23:00"}, {"elapsedMs": 1e30}, {"root": "other"}, {}]
    with (folder / "relay-log.jsonl").open("ab") as log:
        log.writelines(json.dumps(line | change).encode() + b"\n" for change in changes)
        log.write('{"root": "会'.encode()[:-1])
    result = run_import()
    assert skipped(result, {"line 4": "ts", "line 5": "ts", "line 6": "elapsedMs", "line 7": "root", "line 9": "UTF-8"})
    assert result.added["relay decisions"] == 4


def test_a_broken_setting_costs_only_itself(team, run_import, folder):
    doubling = "".join(f"    - &n{level + 1} [*n{level}, *n{level}]\n" for level in range(60))
    (folder / "cordis.patch.yml").write_text(
        f"- id: other\n  config:\n    - &n0 [x]\n{doubling}"
        "- id: dsh-cybernetics\n  config:\n"
        "    maxRounds: 7\n    roundsPerSubgoal: 0\n    axioms: *n60\n    hardGate: !!js process.env.GATE\n"
        f"    toolName: !!python/name:os.name ''\n    maxConcurrentRounds: {'9' * 5000}\n    depth: [quick]\n"
    )
    causes = dict.fromkeys(["axioms", "hardGate", "toolName", "maxConcurrentRounds"], "Write it out plainly")
    result = run_import()
    assert skipped(result, causes | {"roundsPerSubgoal": "greater than or equal to 1", "depth": "'full' or 'quick'"})
    assert (result.settings, settings_of(team.organisation.pk).max_rounds) == (["maxRounds"], 7)


def test_a_broken_patch_file_costs_only_the_settings(run_import, folder):
    for content, cause in [
        ("- id: [", "not YAML. Line 1"),
        ("id: dsh-cybernetics", "no row"),
        ("- {id: dsh-cybernetics, config: !!js load()}", "must be a mapping"),
        ("- " * 5000, "nested"),
    ]:
        (folder / "cordis.patch.yml").write_text(content)
        result = run_import()
        assert skipped(result, {"cordis.patch.yml": cause})
        assert (result.settings, Goal.objects.count()) == ([], 5)
