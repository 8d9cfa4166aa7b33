import os
import subprocess
import sys

from django.core.management import get_commands, load_command_class

from gate.prove import command as prove
from tests.support import OUR_APPS


def test_the_overview_gives_each_commands_own_help_and_creates_nothing(tmp_path):
    home = tmp_path / "home"
    environment = os.environ | {"CYBERNETICS_HOME": str(home)}
    shown = subprocess.check_output([sys.executable, "manage.py", "--help"], env=environment, text=True)

    listed = [line.split(maxsplit=1) for line in shown.splitlines() if line.startswith("  ")]
    parsers = {
        name: load_command_class(app, name).create_parser("cybernetics", name)
        for name, app in sorted(get_commands().items())
        if app in OUR_APPS
    }
    parsers["prove"] = prove.make_parser()
    assert listed == [[name, parser.description] for name, parser in sorted(parsers.items())]
    assert not home.exists()
