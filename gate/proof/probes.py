"""Files that are rewritten for one run, to see whether a check notices."""

import re
import stat
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath

from gate.proof.harness import Files, content, file_of
from gate.snapshots import Version

MARK = "made-to-fail"
"""What a test prints that was made to fail. Its source has this in two parts, so a linter that quotes it does not."""


@dataclass(frozen=True)
class Language:
    """Each failure is conditional on `1 == 1`, so that compilers and linters accept the code after it."""

    failure: bytes = b""
    """A statement that fails with the mark."""
    tripwire: bytes = b""
    """A line that fails if its file is executed, and not if it is imported."""
    assertions: tuple[tuple[bytes, bytes], ...] = ()
    """In scripts, the patterns of assertions and of ending with success, each with a failure to put in its place."""
    test: bytes = b""
    """In compiled code, the pattern of a test up to its body."""


PYTHON_FAILS = b"(lambda *given, **named: {}['made-to' + '-fail'])"
NODE_FAILS = b"""Function('throw Error("made-to" + "-fail")')"""
SHELL_FAILS = b"{ echo made-to'-fail' >&2; exit 1; }"
PYTHON = Language(
    failure=PYTHON_FAILS + b"()",
    tripwire=b'if __name__ == "__main__" and 1 == 1:\n    raise SystemExit(1)',
    assertions=(
        (rb"""(?m)(?:^|(?<=[ \t]))assert ([^#;\n]*[\w)\]}'"])(?=\s*$)""", PYTHON_FAILS + rb"(\1)"),
        (rb"\bself\.assert\w+(?=\()", PYTHON_FAILS),
        (rb"""(?<![\w.])(sys\.exit|os\._exit|exit|quit|SystemExit)(?=\((?![1-9]|f?["']))""", PYTHON_FAILS),
    ),
)
NODE = Language(
    failure=b";" + NODE_FAILS + b"()",
    tripwire=b"if (1 == 1 && Error().stack.split('\\n')[1].includes(globalThis.process?.argv[1])) process.exit(1);",
    assertions=(
        (rb"""(?<![\w.])(require\(['"](node:)?assert[/\w]*['"]\)|assert|expect)(\.\w+)?(?=\()""", NODE_FAILS),
        (rb"\bprocess\.exit(?=\((?![1-9]))", NODE_FAILS),
    ),
)
SHELL = Language(
    failure=SHELL_FAILS,
    tripwire=b"case '1 == 1' in *1) exit 1 ;; esac",
    assertions=((rb"\bexit\b(?! +[1-9])[^;&|)\n]*", SHELL_FAILS),),
)
LANGUAGES = {
    ".py": PYTHON,
    **dict.fromkeys([".js", ".cjs", ".mjs", ".jsx", ".ts", ".cts", ".mts", ".tsx"], NODE),
    **dict.fromkeys([".sh", ".bash"], SHELL),
    ".rb": Language(tripwire=b"exit 1 if $PROGRAM_NAME == __FILE__ && 1 == 1"),
    ".go": Language(b'if 1 == 1 { panic("made-to" + "-fail") };', test=rb"\bfunc Test\w*\(\w+ \*testing\.T\) *\{"),
    ".rs": Language(b'if 1 == 1 { panic!("{}-fail", "made-to") }', test=rb"#\[[\w:]*test\][^{;]*\{"),
    ".java": Language(b'if (1 == 1) throw new Error("made-to" + "-fail");', test=rb"@Test\b[^{;]*\{"),
    ".kt": Language(b'if (1 == 1) throw Error("made-to" + "-fail");', test=rb"@Test\b[^{;=]*\{"),
    **dict.fromkeys([".c", ".cc", ".cpp"], Language(b"if (1 == 1) return 1;")),
}
STOP = b"exit 1 # <?php (\n"
"""It fails in a shell, and is a syntax error to other interpreters."""
MAIN = rb"\b(func|fn|fun|void|int) main\([^{;]*\{"
PREAMBLE = re.compile(
    rb"""(\xef\xbb\xbf)?
    (\#!\ ?(/usr)?/bin/(env\ )?(python[\d.]*|node|(ba|da)?sh|ruby)(\ -[eux]+)?\r?\n)?  # others may run nothing at all
    ((\s*+(\#(?!!).*+|r?"{3}(?s:.*?)"{3}))*+(\s*+from\ __future__\ import\ [\w\ ,]+\r?\n)+)?""",
    re.X,
)
"""What has to stay at the top of a script."""


def failing(tests: Mapping[str, Version]) -> Files:
    """Returns these tests such that running any of them fails."""
    return _rewritten(tests, _failing)


def tripped(files: Mapping[str, Version]) -> Files:
    """Returns these files such that executing one fails, while importing it works as before."""
    return _rewritten(files, lambda path, text: _tripped(path, text, b"1 == 1"))


def decoys(files: Mapping[str, Version]) -> Files:
    """Returns what `tripped` does, but harmless. A check that fails on both only objects to the added text."""
    return _rewritten(files, lambda path, text: _tripped(path, text, b"1 == 0"))


def unloadable(files: Mapping[str, Version]) -> Files:
    """Returns these files such that nothing can import, execute or compile them. Scripts stay valid for a linter."""
    texts = {PYTHON: b"raise SystemExit(1)\n", NODE: b"throw new Error();\n"}
    return _rewritten(files, lambda path, text: texts.get(_language(path), STOP))


def emptied(files: Mapping[str, Version]) -> Files:
    return _rewritten(files, lambda path, text: b"\n")


def _rewritten(files: Mapping[str, Version], rewrite: Callable[[str, bytes], bytes]) -> Files:
    """Returns the regular files that `rewrite` changes, as it leaves them."""
    texts = {path: content(file) for path, file in files.items() if stat.S_ISREG(file.mode)}
    new = {path: rewrite(path, text) for path, text in texts.items()}
    return {path: file_of(text, files[path].mode) for path, text in new.items() if text != texts[path]}


def _failing(path: str, text: bytes) -> bytes:
    language = _language(path)
    if language.test:
        return re.sub(language.test, lambda start: start[0] + language.failure, text)
    for assertion, failure in language.assertions:
        text = re.sub(assertion, failure, text)
    return b"%b\n%b\n" % (text, language.failure) if language.assertions else text


def _tripped(path: str, text: bytes, condition: bytes) -> bytes:
    language = _language(path)
    if language.tripwire:
        line = language.tripwire.replace(b"1 == 1", condition) + b"\n"
        return PREAMBLE.sub(lambda preamble: preamble[0] + line, text, count=1)
    if language.failure:
        return re.sub(MAIN, lambda start: start[0] + language.failure.replace(b"1 == 1", condition), text)
    return STOP + text


def _language(path: str) -> Language:
    return LANGUAGES.get(PurePosixPath(path).suffix, Language())
