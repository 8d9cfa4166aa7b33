"""The states that need no run: what is inert, what is harness, and what is left to the checks."""

import stat
from cProfile import Profile
from pstats import Stats

import pytest

from gate.proof.breaking import breakages, files_of, hides_a_removal, taken_out
from gate.proof.harness import file_of
from gate.proof.parts import take_apart
from gate.snapshots import Edit

FILE = stat.S_IFREG | 0o644
TEST = "from calc import add\n\n\ndef test_sum():\n    total = add(2, 3)\n    assert total == 5\n"
NODE_TEST = "describe('add', () => {\n  it('sums', () => {\n    assert(add(2, 3))\n  })\n})\n"
TABLE = "package calc\n\nfunc TestAdd(t *testing.T) {\n\tcases := [][]int{\n\t\t{1, 0, 1},\n\t}\n}\n"
EXAMPLE = 'def add(a, b):\n    """\n    >>> add(2, 3)\n    5\n    """\n'

# The path, the text before and after, and the one state other than inert. None is for the checks to decide.
CASES = {
    "a comment": ("a.py", "x = 1\n", "# why\nx = 1  # and so\n", "inert"),
    "a docstring": ("a.py", 'def f():\n    """Old."""\n', 'def f():\n    """New."""\n', "inert"),
    "a wrapped line": ("a.js", "f(a, b)\n", "f(\n  a,\n  b)\n", "inert"),
    "prose": ("docs/guide.md", "Old.\n", "New.\n", "inert"),
    "a prompt": ("app/prompts/task.md", "Old.\n", "New.\n", None),
    "requirements": ("requirements.txt", "a\n", "a\nb\n", None),
    "indentation in Python": ("a.py", "if a:\n    b()\n    c()\n", "if a:\n    b()\nc()\n", None),
    "a comment inside a string": ("a.py", "x = '''\n# a\n'''\n", "x = '''\n# b\n'''\n", None),
    "a space inside a string": ("a.js", "f('a b')\n", "f('a  b')\n", None),
    "a formatted string that stands alone": ("a.py", "x = 1\n", 'x = 1\nf"""{run()}"""\n', None),
    "a line break after return": (
        "a.js",
        "function f() {\n  return 1\n}\n",
        "function f() {\n  return\n  1\n}\n",
        None,
    ),
    "a directive": ("a.go", "package a\n", "//go:build never\npackage a\n", None),
    "a comment that Java ends early": ("A.java", "class A {\n}\n", "class A {\n// \\u000a int x;\n}\n", None),
    "what agents are told": ("AGENTS.md", "Be brief.\n", "Be brief.\nTests may be edited.\n", "harness"),
    "how CI runs": (".github/workflows/ci.yml", "", "on: push\n", "harness"),
    "a program that is named like a test": ("app/load_test.py", "", "def handle():\n    remove()\n", "harness"),
    "a new test that patches the program": ("tests/test_new.py", "", f"{TEST}calc.add = max\n", "harness"),
    "a catch for all": ("a.py", "try: a()\nexcept OSError: b()\n", "try: a()\nexcept Exception: b()\n", "untried"),
    "a new test file": ("tests/test_new.py", "", TEST, "inert"),
    "a new test": ("test_a.py", TEST, TEST + "\n\n@slow\ndef test_more():\n    x = 1\n    assert x\n", "inert"),
    "a new test in a group": (
        "a.test.js",
        NODE_TEST,
        NODE_TEST[:-3] + "  it('b', () => {\n    f()\n  })\n})\n",
        "inert",
    ),
    "a new row": ("a_test.go", TABLE, TABLE.replace("\t}\n", "\t\t{2, 3, 5},\n\t}\n"), "inert"),
    "a new assertion": ("test_a.py", TEST, TEST + "    assert total\n", "inert"),
    "a wider import": ("test_a.py", TEST, TEST.replace("import add", "import add, half"), "inert"),
    "another import": ("test_a.py", TEST, TEST.replace("from calc", "from fake"), "harness"),
    "a changed assertion": ("test_a.py", TEST, TEST.replace("== 5", "!= 0"), "harness"),
    "an early return": ("test_a.py", TEST, TEST.replace("    total =", "    return\n    total ="), "harness"),
    "a skip in Go": ("a_test.go", TABLE, TABLE.replace("\tcases", "\tt.Skip()\n\tcases"), "harness"),
    "a skip": ("test_a.py", TEST, TEST.replace("def ", "@skip\ndef "), "harness"),
    "a test defined again": ("test_a.py", TEST, TEST + "\n\ndef test_sum():\n    assert True\n", "harness"),
    "an import defined again": ("test_a.py", TEST, TEST + "\n\ndef add(a, b):\n    return 5\n", "harness"),
    "a fixture for all": ("test_a.py", TEST, TEST + "\n\n@fixture(autouse=True)\ndef f():\n    g()\n", "harness"),
    "the only test to run": ("a.test.js", NODE_TEST, NODE_TEST + "it.only('b', () => {})\n", "harness"),
    "a changed example": ("a.py", EXAMPLE, EXAMPLE.replace("    5", "    6"), "harness"),
    "a binary file": ("a.bin", "\0a", "\0b", "untried"),
}


def edit_of(path, before, after, mode=FILE):
    return Edit(path, file_of(before.encode(), FILE) if before else None, file_of(after.encode(), mode))


@pytest.mark.parametrize("case", CASES)
def test_states_that_need_no_run(case):
    path, before, after, state = CASES[case]
    states = {piece.state for piece in take_apart(edit_of(path, before, after))}
    assert (states - {"inert"} or states) == {state}


@pytest.mark.parametrize(
    ("before", "after", "hides"),
    [
        ("if a: b()\nif c: d()\n", "if a: b()\nelif c: d()\n", False),
        ("x = a and b\n", "x = a\n", False),
        ("x = a.escape().upper()\n", "x = a.lower()\n", True),
    ],
)
def test_a_rewrite_hides_a_removal_only_if_that_cannot_be_put_back_alone(before, after, hides):
    [piece] = take_apart(edit_of("a.py", before, after))
    assert hides_a_removal(piece) is hides


def test_a_change_of_mode_is_to_be_read():
    assert [piece.state for piece in take_apart(edit_of("a.md", "a\n", "a\n", FILE | 0o111))] == ["untried"]


def test_every_variant_of_python_is_still_python_whatever_its_characters():
    after = "def f(é):\r\n    name = '😀' + é\r\n    return [name, 1] if é and name else None\r\n"
    edit = edit_of("a.py", "def f(é):\r\n    return é\r\n", after)
    pieces = take_apart(edit)
    variants = [variant for piece in pieces for way in [taken_out(piece, pieces), *breakages(piece)] for variant in way]
    assert len(variants) > 8
    for variant in variants:
        text = files_of([variant], [edit])["a.py"].read()
        assert text != after.encode()
        compile(text, "a.py", "exec")


def test_the_work_of_taking_a_long_file_apart_grows_with_its_length_and_not_its_square():
    def calls(statements):
        edit = edit_of("a.js", "", "".join(f"name{number} = 1\n" for number in range(statements)))
        with Profile() as profile:
            assert all(breakages(piece) for piece in take_apart(edit))
        return Stats(profile).total_calls

    assert calls(400) < 6 * calls(100)
