"""How soon the command answers, against a new interpreter that only calls `django.setup()`."""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from tests.bench.figures import in_turn, milliseconds, ratio
from tests.support.model_server import say
from tests.support.scripts import ScriptedModel, report, role_of

REPEATS = 5
OUR_SETUP = "import os, django; os.environ['DJANGO_SETTINGS_MODULE'] = 'cybernetics.settings'; django.setup()"
EMPTY_SETUP = "import django; from django.conf import settings; settings.configure(); django.setup()"


def measure(installation):
    def python(*arguments):
        options = {"env": installation.variables, "cwd": Path(__file__).parents[2], "stdout": subprocess.DEVNULL}
        return milliseconds(partial(subprocess.run, [sys.executable, *arguments], check=True, **options))

    def until_it_asks(**variables):
        asked.clear()
        folder, start = tempfile.mkdtemp(dir=installation.folder), time.perf_counter()
        installation.command("run", "Say hello.", "--workspace", folder, check=False, **variables)
        return (asked[0] - start) * 1000

    def respond(request):
        asked.append(time.perf_counter())
        return report() if role_of(request) == "task" else say("Done.")

    with ScriptedModel() as model:
        asked, model.respond = [], respond
        ours, empty, helps, compatible, anthropic = in_turn(
            partial(python, "-c", OUR_SETUP),
            partial(python, "-c", EMPTY_SETUP),
            partial(python, "manage.py", "--help"),
            partial(until_it_asks, OPENAI_BASE_URL=model.url),
            partial(until_it_asks, CYBERNETICS_MODEL="anthropic/scripted", ANTHROPIC_BASE_URL=model.url),
            repeats=REPEATS,
            warm_up=1,
        )
    yield ratio("--help, to django.setup() with our settings", helps, ours, limit=1.5)
    yield ratio("  to django.setup() with no apps", helps, empty, limit=1.5)
    yield ratio("run's first model call, to setup with our settings", compatible, ours, limit=3)
    yield ratio("  to django.setup() with no apps", compatible, empty)
    yield ratio("the same on Anthropic, to setup with our settings", anthropic, ours, limit=3)
