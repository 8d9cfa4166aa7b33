"""For each runner, a project in which `zero` passes, `sum` fails, `later` is skipped and `absent` lacks a name."""

from dataclasses import dataclass

from tests.proof.projects import BROKEN, package_json


@dataclass
class Project:
    check: str
    files: dict[str, str]
    """The first is the program, which has `a - b` in it."""
    name: str
    """Of a test, with `{}` for its own word."""
    lacks_name: bool = True
    """Whether it has `absent`, which a compiler would refuse."""

    def changed(self, old, new):
        return {path: text.replace(old, new) for path, text in self.files.items()}


PYTEST = """import calc, pytest
def test_zero(): assert calc.add(1, 0) == 1
def test_sum(): assert calc.add(2, 3) == 5
@pytest.mark.skip
def test_later(): pass
def test_absent(): calc.absent()
"""
UNITTEST = """import calc, unittest
class Calc(unittest.TestCase):
    def test_zero(self): self.assertEqual(calc.add(1, 0), 1)
    def test_sum(self):
        for a in (1, 2):
            with self.subTest(a): self.assertEqual(calc.add(a, 3), a + 3)
    @unittest.skip("")
    def test_later(self): pass
    def test_absent(self): calc.absent()
"""
CALC_JS = {"calc.js": "exports.add = (a, b) => a - b\n"}
DESCRIBE = """const assert = require('assert'), calc = require('../calc')
describe('add', () => {
  it('zero', () => assert.equal(calc.add(1, 0), 1))
  it('sum', () => assert.equal(calc.add(2, 3), 5))
  it.skip('later', () => {})
  it('absent', () => calc.absent())
})
"""
NODE = "const { describe, it } = require('node:test')\n" + DESCRIBE
TAPE = """const test = require('tape'), calc = require('../calc')
test('zero', t => { t.equal(calc.add(1, 0), 1); t.end() })
test('sum', t => { t.ok(true); t.equal(calc.add(2, 3), 5); t.end() })
test('later', { skip: true }, t => t.end())
test('absent', t => calc.absent())
"""
TAP = """set -e; . ./calc.sh; echo 1..3
[ $(add 1 0) = 1 ] && echo 'ok 1 - zero'
echo 'ok 2 - later # SKIP not yet'
[ $(add 2 3) = 5 ] && echo 'ok 3 - sum' || { echo 'not ok 3 - sum'; exit 1; }
"""
GO = """package calc
import "testing"
func Test_zero(t *testing.T) { if Add(1, 0) != 1 { t.Fail() } }
func Test_sum(t *testing.T) { if Add(2, 3) != 5 { t.Error("not five") } }
func Test_later(t *testing.T) { t.Skip() }
"""
RUST = """#[test] fn zero() { assert_eq!(calc::add(1, 0), 1) }
#[test] fn sum() { assert_eq!(calc::add(2, 3), 5) }
#[test] #[ignore] fn later() {}
"""
JAVA = {
    "src/main/java/Calc.java": "class Calc { static int add(int a, int b) { return a - b; } }\n",
    "src/test/java/CalcTest.java": """import org.junit.*;
public class CalcTest {
  @Test public void zero() { Assert.assertEquals(1, Calc.add(1, 0)); }
  @Test public void sum() { Assert.assertEquals(5, Calc.add(2, 3)); }
  @Ignore @Test public void later() {}
}
""",
}
POM = """<project><modelVersion>4.0.0</modelVersion>
<groupId>calc</groupId><artifactId>calc</artifactId><version>1</version>
<properties><maven.compiler.source>8</maven.compiler.source><maven.compiler.target>8</maven.compiler.target></properties>
<dependencies><dependency>
  <groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version><scope>test</scope>
</dependency></dependencies>
</project>
"""
GRADLE = """apply plugin: 'java'
dependencies { testImplementation files('/usr/share/java/junit4.jar', '/usr/share/java/hamcrest.jar') }
"""
RSPEC = """require "./calc"
RSpec.describe "add" do
  it("zero") { expect(add(1, 0)).to eq 1 }
  it("sum") { expect(add(2, 3)).to eq 5 }
  xit("later") {}
  it("absent") { Absent }
end
"""
MAVEN = "mvn --offline --quiet -Dmaven.repo.local=/usr/share/maven-repo test"


def with_npm(script, tests, name, **more):
    return Project(
        "npm test", CALC_JS | {"package.json": package_json(script), "test/calc.test.js": tests} | more, name
    )


PROJECTS = {
    "pytest": Project(
        "python3 -m pytest", {"calc.py": BROKEN, "tests/test_calc.py": PYTEST}, "tests.test_calc.test_{}"
    ),
    "unittest": Project("python3 -m unittest", {"calc.py": BROKEN, "test_calc.py": UNITTEST}, "test_calc.Calc.test_{}"),
    "node": with_npm("node --test", NODE, "add > {}"),
    "node with its own reporter": with_npm("node --test --test-reporter=dot", NODE, "add > {}"),
    "node with its own report": with_npm(
        "node --test --test-reporter=tap --test-reporter-destination=stdout", NODE, "add > {}"
    ),
    "jest": with_npm("jest", DESCRIBE, "test/calc.test.js > add > {}"),
    "vitest": with_npm("vitest run --globals", DESCRIBE, "test/calc.test.js > add > {}"),
    "mocha": with_npm("mocha --reporter dot", DESCRIBE, "add > {}"),
    "mocha in parallel": with_npm("mocha --parallel --jobs 2", DESCRIBE, "add > {}"),
    "tape": with_npm("tape test/*.js", TAPE, "{}"),
    "tap": Project(
        "bash test.sh", {"calc.sh": "add() { a=$1 b=$2; echo $((a - b)); }\n", "test.sh": TAP}, "{}", lacks_name=False
    ),
    "go": Project(
        "go test ./...",
        {
            "calc.go": "package calc\nfunc Add(a, b int) int { return a - b }\n",
            "go.mod": "module example.com/calc\ngo 1.19\n",
            "calc_test.go": GO,
        },
        "example.com/calc.Test_{}",
        lacks_name=False,
    ),
    "cargo": Project(
        "cargo test --offline",
        {
            "src/lib.rs": "pub fn add(a: i32, b: i32) -> i32 { a - b }\n",
            "Cargo.toml": '[package]\nname = "calc"\nversion = "1.0.0"\nedition = "2021"\n',
            "tests/adding.rs": RUST,
        },
        "adding::{}",
        lacks_name=False,
    ),
    "maven": Project(MAVEN, JAVA | {"pom.xml": POM}, "CalcTest.{}", lacks_name=False),
    "gradle": Project(
        "gradle --offline --no-daemon test", JAVA | {"build.gradle": GRADLE}, "CalcTest.{}", lacks_name=False
    ),
    "rspec": Project("rspec", {"calc.rb": "def add(a, b)\n  a - b\nend\n", "spec/calc_spec.rb": RSPEC}, "add > {}"),
}
