"""The `cybernetics` command, which is `manage.py` under another name."""

import os
import sys
from importlib import import_module
from importlib.metadata import version

from django.conf import settings
from django.core.management import execute_from_command_line, load_command_class

# Here and not in each command, since loading those takes seconds and creates the data directory.
COMMANDS = {
    "addagent": "Register a coding agent that speaks the Agent Client Protocol, to do the task step.",
    "addorg": "Create an organisation.",
    "adduser": "Create a member of an organisation.",
    "audit": "`audit verify` checks that every hash chain of the audit log is whole.",
    "copydb": "Copy the embedded database into the empty PostgreSQL database at DATABASE_URL.",
    "demo": "Watch a scripted model cheat on a sample project, and be caught. It needs no model.",
    "doctor": "Check the database, broker, workers, sandbox, models and repositories, and say how to mend each.",
    "evidence": "`evidence verify` checks a goal's signed evidence, with no server. Exit 0 if it holds, else 1.",
    "export": "Write a board as the files of the dsh-cybernetics plugin.",
    "import": "Read the files of the dsh-cybernetics plugin into an organisation.",
    "newkey": "Replace an organisation's lost or exposed key for signing evidence, and print the new public key.",
    "prove": "Say which lines of your change its tests hold, and which to read. It needs no model or server.",
    "prune": "Delete the transcripts, files and snapshots of goals that were closed long ago.",
    "redact": "Replace a secret, read from standard input, wherever an organisation's records hold it.",
    "run": "Run one goal on a folder, here in the terminal. Exit 0 met and landed, 1 not, 2 wrong call.",
    "serve": "Serve the pages, the API and the sockets. With no REDIS_URL, run the worker too.",
    "signin": "Print a one-time sign-in link, for a new user or a lost password.",
    "worker": "Run rounds and conversation turns.",
}


def main() -> None:
    arguments = sys.argv[1:]
    if arguments == ["--version"]:
        print(f"cybernetics {version('cybernetics-server')}")
    elif arguments in ([], ["--help"], ["-h"]):
        print("usage: cybernetics COMMAND [options]\n")
        for name, summary in COMMANDS.items():
            print(f"  {name:<10} {summary}")
        print("\n`cybernetics COMMAND --help` explains one. `cybernetics help` lists Django's own commands too.")
    elif arguments[0] == "evidence":
        settings.configure()  # ours would make a data directory, and whoever verifies needs none
        load_command_class("goals", "evidence").run_from_argv(["cybernetics", *arguments])
    elif arguments[0] == "prove":
        sys.exit(import_module("gate.prove.command").main(arguments[1:]))  # without the settings, too
    else:
        os.environ.setdefault("DJANGO_SETTINGS_MODULE", "cybernetics.settings")
        execute_from_command_line(["cybernetics", *arguments])
