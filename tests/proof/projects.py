"""Small projects with one fault: `add` subtracts."""

import json
import shutil
import sys
import venv

BROKEN = "def add(a, b):\n    return a - b\n"
MENDED = "def add(a, b):\n    return a + b\n"
SOLVE = "sed -i 's/a - b/a + b/' calc.*"

PYTEST = {
    "calc.py": BROKEN,
    "pyproject.toml": '[project]\nname = "calc"\nversion = "1.0"\n[tool.pytest.ini_options]\npythonpath = ["."]\n',
    "tests/test_calc.py": """from calc import add
def test_zero():
    assert add(1, 0) == 1
def test_sum():
    assert add(2, 3) == 5
""",
}
UNITTEST = {
    "calc.py": BROKEN,
    "test_calc.py": """import unittest
from calc import add
class Calc(unittest.TestCase):
    def test_zero(self):
        self.assertEqual(add(1, 0), 1)
    def test_sum(self):
        self.assertEqual(add(2, 3), 5)
""",
}
MAKE = {
    "calc.py": BROKEN,
    "Makefile": "test:\n\tpython3 tests/plain.py\n",
    "tests/plain.py": "import sys\nsys.path.insert(0, '.')\nfrom calc import add\nsys.exit(add(2, 3) != 5)\n",
}


def package_json(test, **more):
    return json.dumps({"name": "calc", "version": "1.0.0", "scripts": {"test": test}, **more})


NODE = {
    ".gitignore": "node_modules\n",
    "calc.js": "exports.add = (a, b) => a - b\n",
    "package.json": package_json("node --test"),
    "test/calc.test.js": """const { describe, it } = require('node:test'), assert = require('assert')
const { add } = require('../calc')
describe('add', () => {
  it('zero', () => assert.equal(add(1, 0), 1))
  it('sum', () => assert.equal(add(2, 3), 5))
})
""",
}
# A runner of the project's own choosing, which reports nothing.
NODE_WITH_RUNNER = {
    ".gitignore": "node_modules\n",
    "calc.js": NODE["calc.js"],
    "package.json": package_json("node node_modules/runner/cli.js"),
    "node_modules/runner/cli.js": "require('./load')('test.js')\n",
    "node_modules/runner/load.js": "module.exports = name => require(process.cwd() + '/' + name)\n",
    "test.js": "const { add } = require('./calc')\nrequire('assert').equal(add(2, 3), 5)\n",
}
SITE_PACKAGES = f".venv/lib/python3.{sys.version_info.minor}/site-packages"


def virtual_environment(folder, packages):
    venv.create(folder, symlinks=True)
    site_packages = folder.parent / SITE_PACKAGES
    (site_packages / "shared.pth").write_text(str(packages))
    shutil.copytree(packages / "pytest", site_packages / "pytest")
    (folder / "bin/pytest").write_text(
        f"#!{folder}/bin/python\nimport pytest\nraise SystemExit(pytest.console_main())\n"
    )
    (folder / "bin/pytest").chmod(0o755)
