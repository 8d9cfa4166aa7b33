"""Installs the project outside the checkout, as a wheel and from its git URL, and uses it as a new user would.

Run with `make test-package`. It uses each supported Python that is on the PATH.
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx2

from tests.gate.snapshots.folders import write
from tests.prove.projects import FIX, repository
from tests.support.installation import Installation
from tests.support.scripts import ScriptedModel, writes

CHECKOUT = Path(__file__).parents[1]
UV = str(Path(sys.executable).with_name("uv"))
PYTHONS = ("3.11", "3.12", "3.13")


def uv(*arguments, check=True):
    command = [UV, "--quiet", "--no-config", "--no-python-downloads", *map(str, arguments)]
    return subprocess.run(command, check=check, cwd=tempfile.gettempdir()).returncode == 0


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        uv("build", "--wheel", CHECKOUT, "--out-dir", folder)
        environments = {version: folder / version for version in PYTHONS}
        made = [version for version, path in environments.items() if uv("venv", "-p", version, path, check=False)]
        uv("venv", "-p", sys.executable, folder / "git")
        sources = {environments[version]: next(folder.glob("*.whl")) for version in made}
        for environment, source in {**sources, folder / "git": f"git+{CHECKOUT.as_uri()}"}.items():
            uv("pip", "install", "-p", environment, "--constraint", CHECKOUT / "constraints.txt", source)
            use(environment)
            print(f"Works: {source if isinstance(source, str) else f'the wheel on Python {environment.name}'}")
        if missing := [version for version in PYTHONS if version not in made]:
            print(f"Not tried, since it is not installed: Python {', '.join(missing)}")


def use(environment):
    with ScriptedModel() as model, Installation(environment / "use", model) as installation:
        installation.program = [str(environment / "bin" / "cybernetics")]
        assert re.fullmatch(r"cybernetics \d+\.\d+\.\d+\n", installation.command("--version").stdout)
        assert "  serve " in installation.command("--help").stdout
        for sandbox in ("bubblewrap", "landlock") if environment.name == "git" else ("",):
            fix_a_folder(installation, sandbox)
        prove_a_change(installation)
        open_a_page(installation)


def fix_a_folder(installation, sandbox):
    project = installation.folder / f"project-{sandbox}"
    # A project's own `gate` must not be imported in place of ours.
    (project / "gate").mkdir(parents=True)
    (project / "gate" / "__init__.py").write_text("raise SystemExit('imported from the workspace')\n")
    (project / "answer.txt").write_text("41\n")
    installation.model.task = writes("answer.txt", "42\n")
    arguments = ("run", "Mend the answer", "--check", "grep -qx 42 answer.txt", "--json")
    goal = json.loads(installation.command(*arguments, cwd=project, CYBERNETICS_SANDBOX=sandbox).stdout)
    assert (goal["status"], goal["baseline"][0]["pass"]) == ("met", False)
    assert (project / "answer.txt").read_text() == "42\n"


def prove_a_change(installation):
    project, home = repository(installation.folder / "proved"), installation.folder / "no-home"
    write(project, FIX)
    result = json.loads(installation.command("prove", "--json", cwd=project, CYBERNETICS_HOME=str(home)).stdout)
    assert (result["outcome"], result["proof"]["level"]) == ("pass", "self-tested")
    assert [part["state"] for part in result["proof"]["parts"] if part["path"] == "calc.py"] == ["held"]
    assert not home.exists()


def open_a_page(installation):
    link = re.search(r"Sign in, once, with: (\S+)", installation.serve().log.read_text())[1]
    options = {"headers": {"Accept-Language": "zh-CN"}, "follow_redirects": True, "trust_env": False, "timeout": 60}
    with httpx2.Client(base_url=installation.url, **options) as browser:
        page = browser.get(link).text
        assert "收件箱" in page, "The home page is not translated."
        assets = re.findall(r'"(/static/[^"]+)"', page)
        assert assets
        assert [browser.get(asset).status_code for asset in assets] == [200] * len(assets)


if __name__ == "__main__":
    main()
