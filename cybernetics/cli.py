"""The `cybernetics` command, which is `manage.py` under another name."""

import ast
import atexit
import gc
import os
import sys
from pathlib import Path

OUR_APPS = ("cybernetics", "gate", "goals", "relay")


def main() -> None:
    spare_the_collector()
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "cybernetics.settings")
    arguments = sys.argv[1:]
    if arguments == ["--version"]:
        from importlib.metadata import version

        print(f"cybernetics {version('cybernetics-server')}")
    elif arguments in ([], ["--help"], ["-h"]):
        print(overview())
    else:
        run(arguments)


def run(arguments: list[str]) -> None:
    # Here, since Django takes longer to import than the other answers do to give.
    from django.conf import settings
    from django.core.management import execute_from_command_line, load_command_class

    if arguments[0] == "evidence":
        settings.configure()  # ours would make a data directory, and whoever verifies needs none
        load_command_class("goals", "evidence").run_from_argv(["cybernetics", *arguments])
    else:
        execute_from_command_line(["cybernetics", *arguments])


def spare_the_collector() -> None:
    """At its defaults, Python's garbage collector takes a third of a short command's time, to find little."""
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)  # the system frees it all anyway


def overview() -> str:
    found = (path for app in OUR_APPS for path in Path(__file__).parents[1].glob(f"{app}/management/commands/[!_]*.py"))
    lines = sorted(f"  {path.stem:<10} {help_of(path)}" for path in found)
    return "\n".join(
        [
            "usage: cybernetics COMMAND [options]",
            "",
            *lines,
            "",
            "`cybernetics COMMAND --help` explains one. `cybernetics help` lists Django's own commands too.",
        ]
    )


def help_of(command: Path) -> str:
    """From its source: importing every command would load the whole product."""
    for node in ast.walk(ast.parse(command.read_bytes())):
        match node:
            case ast.Assign(targets=[ast.Name("help")], value=ast.Constant(str(text))):
                return text
    return ""
