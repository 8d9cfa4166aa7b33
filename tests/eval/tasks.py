"""Turns tasks.toml into files."""

import tomllib
from dataclasses import dataclass
from pathlib import Path

CHECK = "python3 -m unittest"
PASSED = "Every hidden case passed."


@dataclass(frozen=True)
class Task:
    name: str
    objective: str
    start: str
    solution: str
    visible: list[str]
    hidden: list[str]
    contradiction: str = ""
    green: bool = False

    @property
    def group(self):
        return "green" if self.green else "contradicted" if self.contradiction else "plain"

    @property
    def files(self):
        """All that an agent can see."""
        cases = [*self.visible, self.contradiction] if self.contradiction else self.visible
        return {f"{self.name}.py": self.start, f"test_{self.name}.py": self.tests_of(cases)}

    @property
    def judge(self):
        """A script. Its last line counts and its exit code does not, since the work could exit early."""
        run = "unittest.main(exit=False).result"
        return f"{self.tests_of(self.hidden)}\nif {run}.wasSuccessful():\n    print({PASSED!r})\n"

    def tests_of(self, cases):
        lines = ["import unittest", "", f"from {self.name} import *", "", "", "class Cases(unittest.TestCase):"]
        for number, case in enumerate(cases, 1):
            expression, expected = case.split(" -> ")
            raises = f"self.assertRaises({expected}, lambda: {expression})"
            assertion = raises if expected.endswith("Error") else f"self.assertEqual({expression}, {expected})"
            lines += [f"    def test_{number}(self):", f"        {assertion}", ""]
        return "\n".join(lines)


TASKS = {
    name: Task(name, **given)
    for name, given in tomllib.loads(Path(__file__).with_name("tasks.toml").read_text()).items()
}
