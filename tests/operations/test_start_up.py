"""What the command loads before it answers."""

import subprocess
import sys

from django.core.management import get_commands, load_command_class

from cybernetics.cli import OUR_APPS, overview


def loaded_by(code, modules):
    script = f"import sys; {code}; print(*sorted({modules} & set(sys.modules)), file=sys.stderr)"
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stderr.split()


def test_the_overview_gives_each_commands_own_help():
    ours = sorted((name, app) for name, app in get_commands().items() if app in OUR_APPS)
    listed = [line.split(maxsplit=1) for line in overview().splitlines() if line.startswith("  ")]
    assert listed == [[name, load_command_class(app, name).help] for name, app in ours]


def test_the_overview_needs_no_django():
    assert loaded_by("from cybernetics.cli import main; main()", {"django"}) == []


def test_setting_up_loads_nothing_that_only_pages_or_rounds_need():
    code = "import django, os; os.environ.update(DJANGO_SETTINGS_MODULE='cybernetics.settings', DATABASE_URL='')"
    assert loaded_by(f"{code}; django.setup()", {"celery", "goals.admin", "goals.sweep", "psycopg"}) == []
