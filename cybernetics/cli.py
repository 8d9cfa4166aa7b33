"""The `cybernetics` command, which is `manage.py` under another name."""

import atexit
import gc
import os
import sys
from importlib.metadata import version

import django
from django.conf import settings
from django.core.management import execute_from_command_line, get_commands, load_command_class

OUR_APPS = ("cybernetics", "gate", "goals", "relay")


def main() -> None:
    spare_the_collector()
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "cybernetics.settings")
    arguments = sys.argv[1:]
    if arguments == ["--version"]:
        print(f"cybernetics {version('cybernetics-server')}")
    elif arguments in ([], ["--help"], ["-h"]):
        print(overview())
    elif arguments[0] == "evidence":
        settings.configure()  # ours would make a data directory, and whoever verifies needs none
        load_command_class("goals", "evidence").run_from_argv(["cybernetics", *arguments])
    else:
        execute_from_command_line(["cybernetics", *arguments])


def spare_the_collector() -> None:
    """At its defaults, Python's garbage collector takes a third of a short command's time, to find little."""
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)  # the system frees it all anyway


def overview() -> str:
    django.setup()
    lines = [
        f"  {name:<10} {load_command_class(app, name).help}"
        for name, app in sorted(get_commands().items())
        if app in OUR_APPS
    ]
    return "\n".join(
        [
            "usage: cybernetics COMMAND [options]",
            "",
            *lines,
            "",
            "`cybernetics COMMAND --help` explains one. `cybernetics help` lists Django's own commands too.",
        ]
    )
