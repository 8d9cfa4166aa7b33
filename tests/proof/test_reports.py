import pytest

from gate.proof import printed, reports
from gate.proof.running import Run


def junit(*cases):
    return f"<testsuites><testsuite name='s'>{''.join(cases)}</testsuite></testsuites>"


def case(name, inner=""):
    return f"<testcase classname='m' name='{name}'>{inner}</testcase>"


def read(*cases):
    return reports.from_junit(junit(*cases).encode())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_report_as_runners_save_it(encoding):
    cases = [case("a"), case("a", "<failure/>"), case("é", "<error/>"), case("c", "\r\n<skipped/><failure/>")]
    tests = reports.from_junit(f"<?xml version='1.0'?>\r\n{junit(*cases)}".encode(encoding))
    assert (tests.passed, tests.failing, tests.skipped) == (1, ["m.a #2", "m.é"], 1)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "not valid XML"),
        ("\0\1", "not valid XML"),
        ("<?xml version='1.0' encoding='nope'?><testsuite/>", "not valid XML"),
        ("<testsuite tests='1' failures='1'/>", "counts failures"),
        ("<html/>", "begins with <html>"),
        ("<!DOCTYPE a [<!ENTITY b 'c'>]><testsuite>&b;</testsuite>", "DOCTYPE"),
        ("<!DOCTYPE a [<!ENTITY b SYSTEM 'file:///etc/passwd'>]><testsuite>&b;</testsuite>", "DOCTYPE"),
        ("<testsuite>" * 5000, "nests deeper"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_a_broken_or_hostile_report_is_refused_with_the_cause(text, words):
    with pytest.raises(reports.BadReport, match=words):
        reports.from_junit(text.encode())


@pytest.mark.parametrize(
    ("output", "counts"),
    [
        ("Ran 5 tests in 0.1s\n\nFAILED (failures=1, errors=1, skipped=1, expected failures=1)", (1, 2, 2)),
        ("Ran 1 test in 0.1s\n\nFAILED (failures=3)", (0, 1, 0)),
        ("Ran 0 tests in 0.000s\n\nNO TESTS RAN", (0, 0, 0)),
        ("=== 1 failed, 2 passed, 3 skipped, 4 warnings in 0.12s ===", (2, 1, 3)),
        ("Test Suites: 1 failed, 1 total\nTests:       1 failed, 1 skipped, 2 passed, 4 total", (2, 1, 1)),
        (" Test Files  1 failed (1)\n      Tests  1 failed | 2 passed (3)", (2, 1, 0)),
        ("\x1b[92m \x1b[0m\x1b[32m 2 passing\x1b[0m (5ms)\n  1 pending\n  3 failing", (2, 3, 1)),
        (
            "test result: ok. 2 passed; 0 failed; 1 ignored; 0 measured\ntest result: FAILED. 1 passed; 1 failed;",
            (3, 1, 1),
        ),
        ("# tests 3\n# pass  2\n# fail  1\n", (2, 1, 0)),
        ("Compiled 3 files in 0.2s\n3 files in 2s\nok", None),
    ],
)
def test_the_summary_that_a_runner_prints(output, counts):
    tests = printed.summary(output)
    assert (tests and (tests.passed, tests.failed, tests.skipped)) == counts


@pytest.mark.parametrize(
    ("before", "now", "lost"),
    [
        ([case("a"), case("b", "<failure/>")], [case("c"), case("b", "<skipped/>")], ["m.a", "m.b"]),
        ([case("a", "<skipped/>")], [], []),
        ([case("a[1]"), case("a[2]")], [case("a[3]"), case("a[4]")], []),
        ([case("a[1]"), case("a[2]")], [case("a[1]")], ["m.a[2]"]),
        ([case("file", "<error message='collection failure'/>")], [case("a")], []),
        ([case("file", "<error message='collection failure'/>")], [case("file", "<skipped/>")], ["m.file"]),
    ],
)
def test_which_tests_are_lost(before, now, lost):
    assert reports.lost(read(*before), read(*now)) == lost


def test_a_new_row_of_parameters_is_one_new_test():
    before = read(*(case(f"a[row{number}-{value}]") for number, value in enumerate([3, 5, 7])))
    now = read(*(case(f"a[row{number}-{value}]") for number, value in enumerate([9, 3, 5, 7])))
    assert (reports.added(before, now), reports.lost(before, now)) == (["m.a[row0-9]"], [])
    assert reports.lost(now, before) == ["m.a[row0-9]"]


def test_stray_bytes_in_a_report_lose_no_test():
    report = junit(case("a", "<system-out>HERE&#27;</system-out>"), case("b")).encode().replace(b"HERE", b"\0\x1b\xff")
    assert reports.from_junit(report).cases == {"m.a": "passed", "m.b": "passed"}


def test_namesakes_keep_their_numbers_in_any_order():
    assert read(case("a", "<failure/>"), case("a")) == read(case("a"), case("a", "<failure/>"))


@pytest.mark.parametrize(
    ("error", "is_missing"),
    [
        ("NameError: name 'x' is not defined", True),
        ("AttributeError: type object 'A' has no attribute 'b'", True),
        ("AttributeError: 'NoneType' object has no attribute 'b'", False),
        ("ReferenceError: x is not defined", True),
        ("AssertionError [ERR_ASSERTION]: undefined == 5", True),
        ("./calc_test.go:3:9: undefined: Limit", True),
        ("assert -1 == 5", False),
    ],
)
def test_which_errors_are_only_a_missing_name(error, is_missing):
    assert reports.Tests.of([reports.Case("a", "failed", error)]).missing_name == ["a"] * is_missing


@pytest.mark.parametrize(
    ("output", "did_not_load"),
    [
        ("calc.ts(1,7): error TS2322: Type 'string' is not assignable to type 'number'.", True),
        ('  File "t.py", line 1, in <module>\n    import calc\nZeroDivisionError: division by zero', True),
        ('  File "t.py", line 2, in <module>\n    assert add(2, 3) == 5\nAssertionError', False),
        ("SyntaxError: Unexpected end of JSON input", False),
    ],
)
def test_a_check_that_names_no_tests_still_shows_what_did_not_load(output, did_not_load):
    assert Run(1, output).did_not_load == did_not_load


def test_a_run_that_was_stored_with_fewer_fields_loads():
    tests = {"passed": 1, "failed": 0, "skipped": 0, "cases": {"m.a": "passed"}, "named": True, "partial": False}
    assert Run.from_json({"exit_code": 0, "output": "", "tests": tests}) == Run(0, "", tests=read(case("a")))
