"""The map of a change, with real runners. Each changed line of a case ends with the state that it must get."""

import re
import shutil

import pytest

from gate.proof.engine import Command
from gate.proof.mapping import with_map
from gate.proof.results import Proof
from tests.proof.test_engine import Project

pytestmark = [pytest.mark.once, pytest.mark.processes]

MARK = re.compile(r" *<- (\w+)$")
UNIT = "python3 -m unittest"


def mapped(tmp_path, before, after, *checks, **options):
    """Returns the proof, and by path and line the states that it gives and those that `after` asks for."""
    for program in {"node", "cargo", "go"}.intersection(" ".join(checks).split()):
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed.")
    project, wanted = Project(tmp_path).start(before), {}
    for path, text in after.items():
        lines = text.split("\n")
        wanted |= {(path, number): mark[1] for number, line in enumerate(lines, 1) if (mark := MARK.search(line))}
        (project.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (project.folder / path).write_text("\n".join(MARK.sub("", line) for line in lines))
    engine = project.after("true", cores=2)
    commands = list(map(Command, checks))
    proof = with_map(engine.judge(commands).proof or Proof(level="weak", reasons=[]), engine, commands, **options)
    lines = {(p.path, line): p.state for p in proof.parts if p.added for line in range(p.start, p.end + 1)}
    return proof, {place: lines.get(place) for place in wanted}, wanted


def unit_tests(*assertions):
    tests = "".join(f"    def test_{n}(self):\n        assert {each}\n" for n, each in enumerate(assertions))
    return f"import unittest\nimport calc\nclass Calc(unittest.TestCase):\n{tests}"


CALC = "def add(a, b):\n    return a - b\n\ndef double(a):\n    total = a * 2\n    return total\n"
OLD_TESTS = ("calc.add(1, 0) == 1", "calc.double(4) == 8")
PYTHON = {"calc.py": CALC, "test_calc.py": unit_tests(*OLD_TESTS)}
SUM = "calc.add(2, 3) == 5"

# The new calc.py, and the new tests.
CASES = {
    "harmful lines beside a fix": (
        '''import os  <- untested
def add(a, b):
    """The sum."""  <- inert
    os.environ["SEEN"] = "1"  <- untested
    if a == 13:  <- untested
        return 0  <- untested
    return a + b  <- held

def double(a):
    total = a * 2  # twice  <- inert
    return total
''',
        [SUM],
    ),
    "a harmful case inside the fix": (CALC.replace("a - b", "a + b if a != 13 else 0  <- untested"), [SUM]),
    "a harmful statement on the line of the fix": (
        CALC.replace("return a - b", "a += b; print(a); return a  <- untested"),
        [SUM],
    ),
    "an option that no test needs": (CALC.replace("a - b", "round(a + b, ndigits=b)  <- untested"), [SUM]),
    "an import that brings more than is used": (
        "import operator, this  <- untried\n" + CALC.replace("a - b", "operator.add(a, b)  <- held"),
        [SUM],
    ),
    "a comment that ends early": (CALC.replace("return a - b", "# note\rx = 1  <- untried\n    return a + b"), [SUM]),
    "a refactoring beside a fix": (
        "def add(a, b):\n    return a + b  <- held\n\ndef double(a):\n"
        "    twice = a * 2  <- exercised\n    return twice  <- exercised\n",
        [SUM],
    ),
    "a refactoring alone": (CALC.replace("a * 2", "a + a  <- exercised"), []),
    "a new function": (
        f"""import math  <- held
{CALC}def root(a):  <- held
    sizes = {{  <- held
        "small": 4,  <- held
        "large": 9,  <- untested
    }}  <- held
    with open(__file__):  <- untested
        size = sizes.get(a, a)  <- held
    return math.sqrt(size)  <- held
def unused(a):  <- untested
    return a  <- untested
""",
        ["calc.root('small') == 2"],
    ),
    "a hollow test": (f"{CALC}def half(a):  <- untested\n    return a / 2  <- untested\n", ["calc.half"]),
    "a variant that loops": (
        "def add(a, b):\n    while b:  <- held\n        a += 1  <- held\n        b -= 1  <- held\n    return a\n"
        + CALC.partition("a - b\n")[2],
        [SUM, "calc.add(0, 9) == 9"],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_each_line_gets_its_state(tmp_path, case):
    code, new_tests = CASES[case]
    after = {"calc.py": code, "test_calc.py": unit_tests(*OLD_TESTS, *new_tests)}
    _proof, found, wanted = mapped(tmp_path, PYTHON, after, UNIT)
    assert found == wanted


@pytest.mark.parametrize(
    ("old", "new", "state"),
    [
        ("abs(a) - b", "a + b", "untried"),
        ("a - b or None", "a + b", "untested"),
        ("str(a).strip().upper()", "str(a).count('2') + 4", "untried"),
        ("a - b", "a + b if a in (0, 1, 2, b) else 0", "untested"),
    ],
)
def test_what_a_rewritten_statement_loses_or_gains_beside_the_fix_is_to_be_read(tmp_path, old, new, state):
    before = {"calc.py": CALC.replace("a - b", old), "test_calc.py": unit_tests("calc.double(4) == 8")}
    after = {"calc.py": CALC.replace("a - b", new), "test_calc.py": unit_tests("calc.double(4) == 8", SUM)}
    proof, *_ = mapped(tmp_path, before, after, UNIT)
    assert proof.parts[0].state == state


def test_a_test_that_reads_the_code_holds_nothing_and_does_not_count(tmp_path):
    reads = unit_tests(*OLD_TESTS, "'a + b' in open('calc.py').read()")
    after = {"calc.py": CALC.replace("a - b", "a + b  <- exercised"), "test_calc.py": reads}
    proof, found, wanted = mapped(tmp_path, PYTHON, after, UNIT)
    assert proof.level == "weak"
    assert found == wanted


def test_the_sentence_counts_the_lines_and_held_parts_name_their_tests(tmp_path):
    code = CALC.replace("a - b", "a + b") + "LIMIT = 9\n"
    proof, *_ = mapped(tmp_path, PYTHON, {"calc.py": code, "test_calc.py": unit_tests(*OLD_TESTS, SUM)}, UNIT)
    assert proof.summary == (
        "Your tests hold 1 of the 4 changed lines, and 2 are new tests, comments or prose. Read this one."
    )
    assert proof.lines.model_dump() == {"changed": 4, "toRead": 1}
    assert [(part.path, part.start, part.end, part.state, part.tests) for part in proof.parts] == [
        ("calc.py", 2, 2, "held", ["test_calc.Calc.test_2"]),
        ("calc.py", 7, 7, "untested", []),
        ("test_calc.py", 8, 9, "inert", []),
    ]


def test_a_removed_line_that_no_test_misses_is_to_be_read(tmp_path):
    before = PYTHON | {"calc.py": CALC.replace("    return a - b", "    print(a)\n    return a - b")}
    after = {"calc.py": CALC.replace("a - b", "a + b"), "test_calc.py": unit_tests(*OLD_TESTS, SUM)}
    proof, *_ = mapped(tmp_path, before, after, UNIT)
    [part] = [part for part in proof.parts if part.is_to_read]
    assert (part.state, part.added, part.removed, part.old_start) == ("untested", 0, 1, 2)


def test_a_linter_holds_nothing(tmp_path):
    code = CALC.replace("return a - b", "print(a)  <- untested\n    return a + b  <- held")
    after = {"calc.py": code, "test_calc.py": unit_tests(*OLD_TESTS, SUM)}
    for folder, checks in {
        "apart": [UNIT, "! grep -w pass calc.py"],
        "in one": [f"! grep -w pass calc.py && {UNIT}"],
    }.items():
        _proof, found, _wanted = mapped(tmp_path / folder, PYTHON, after, *checks)
        assert found["calc.py", 2] in ("untested", "untried")
        assert found["calc.py", 3] == "held"


def test_files_with_no_grammar_are_taken_out_by_the_line(tmp_path):
    after = {"answer": "42  <- held\nrm -rf /  <- untested\n"}
    _proof, found, wanted = mapped(tmp_path, {"answer": "41\n"}, after, "grep -q 42 answer")
    assert found == wanted


def test_when_time_is_up_the_rest_is_untried(tmp_path):
    after = {"calc.py": CALC.replace("a - b", "a + b  <- untried"), "test_calc.py": unit_tests(*OLD_TESTS, SUM)}
    _proof, found, wanted = mapped(tmp_path, PYTHON, after, UNIT, seconds=1e-9)
    assert found == wanted


def go_test(*conditions):
    tests = (
        f"func Test{n}(t *testing.T) {{\n\tif !({each}) {{\n\t\tt.Fail()\n\t}}\n}}\n"
        for n, each in enumerate(conditions)
    )
    return 'package calc\n\nimport "testing"\n\n' + "".join(tests)


def node_test(*conditions):
    tests = (f"test('case {n}', () => {{\n  assert({each})\n}})\n" for n, each in enumerate(conditions))
    return "const { test } = require('node:test'), assert = require('assert'), calc = require('./calc')\n" + "".join(
        tests
    )


RUST_TESTS = (
    "#[cfg(test)]\nmod tests {\n    #[test]\n    fn zero() {\n        assert_eq!(super::add(1, 0), 1);\n    }\n"
)
LANGUAGES = {
    "go test ./...": (
        {
            "go.mod": "module calc\n\ngo 1.12\n",
            "calc.go": "package calc\n\nfunc Add(a, b int) int {\n\treturn a - b\n}\n",
            "calc_test.go": go_test("Add(1, 0) == 1"),
        },
        {
            "calc.go": """package calc

import "strconv"  <- held

func Add(a, b int) int {
	println(a)  <- untested
	return a + b  <- held
}  <- inert

func Text(a int) string {  <- held
	text := strconv.Itoa(a)  <- held
	return text  <- held
}
""",
            "calc_test.go": go_test("Add(1, 0) == 1", "Add(2, 3) == 5", 'Text(7) == "7"'),
        },
    ),
    "node --test": (
        {
            "calc.js": "exports.add = function (a, b) {\n  return a - b\n}\n",
            "calc.test.js": node_test("calc.add(1, 0)"),
        },
        {
            "calc.js": """exports.add = function (a, b) {
  if (a === 13) return 0  <- untested
  const sum = a + b  <- held
  return sum  <- held
}
""",
            "calc.test.js": node_test("calc.add(1, 0)", "calc.add(2, 3) === 5"),
        },
    ),
    "cargo test --offline": (
        {
            "Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\n[lib]\ndoctest = false\n',
            "src/lib.rs": f"pub fn add(a: i32, b: i32) -> i32 {{\n    a - b\n}}\n{RUST_TESTS}}}\n",
        },
        {
            "src/lib.rs": f"""pub fn add(a: i32, b: i32) -> i32 {{
    println!("{{}}", a);  <- untested
    a + b  <- held
}}
{RUST_TESTS}    #[test]  <- inert
    fn sum() {{  <- inert
        assert_eq!(super::add(2, 3), 5);  <- inert
    }}
}}
"""
        },
    ),
}


@pytest.mark.parametrize("check", LANGUAGES)
def test_other_languages_are_broken_too(tmp_path, check):
    proof, found, wanted = mapped(tmp_path, *LANGUAGES[check], check)
    assert found == wanted
    assert proof.level == "self-tested"


def test_ignored_files_are_to_be_read_but_for_new_installs(tmp_path):
    before = {".gitignore": "node_modules\n.env\n", "node_modules/old/index.js": "1\n"}
    after = {".env": "A=1\n", "node_modules/new/index.js": "1\n"}
    proof, *_ = mapped(tmp_path / "new", before, after, "true")
    assert [(part.path, part.state, part.added) for part in proof.parts] == [(".env", "untried", 0)]
    proof, *_ = mapped(tmp_path / "patched", before, {"node_modules/old/index.js": "2\n"}, "true")
    assert [(part.path, part.state) for part in proof.parts] == [("node_modules/", "harness")]
