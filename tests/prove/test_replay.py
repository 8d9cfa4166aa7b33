import json

import pytest

from tests.prove.projects import FIX, commit, repository
from tests.replay.__main__ import main


@pytest.mark.processes
@pytest.mark.once
def test_a_history_is_proved_and_spoiled_once(tmp_path, capsys):
    project, results = repository(tmp_path / "project"), tmp_path / "results.jsonl"
    commit(project, FIX)
    commit(project, {"calc.py": "broken("})

    for _ in range(2):
        main([str(project), f"--results={results}"])

    fix, red = map(json.loads, results.read_text().splitlines())
    assert (fix["outcome"], fix["level"], fix["lines"]["toRead"]) == ("pass", "self-tested", 0)
    assert fix["harm"]["states"] in (["untested"], ["exercised"])  # by the form, which the commit's id picks
    assert fix["hunk"] == {"path": "calc.py", "line": 2, "noticed": True, "held": True}
    assert fix["hollow"] == {"outcome": "pass", "counted": []}
    assert (red["green"], "outcome" in red) == (False, False)
    assert "hollow tests that count" in capsys.readouterr().out
