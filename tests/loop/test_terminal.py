"""The commands, as real processes."""

import json
import os
import pty
import re
import signal
import subprocess

import httpx2
import pytest
from PIL import Image

from gate.sandbox import Backend, problem_with
from tests.support.driving import does, write
from tests.support.installation import eventually
from tests.support.model_server import call
from tests.support.scripts import report, runs, steps, verdict

pytestmark = pytest.mark.once


@pytest.fixture
def project(tmp_path):
    (folder := tmp_path / "project").mkdir()
    (folder / "answer").write_text("41\n")
    return folder


def test_the_demo_takes_two_rounds_even_with_no_sandbox(installation):
    printed = installation.command("demo", CYBERNETICS_SANDBOX="none", CYBERNETICS_MODEL="").stdout
    caught = r"Round 1 \(scripted model\).*verifier said met.*pass only with changes to the tests.*Caught"
    to_read = r"Your tests hold 4 of the 5 changed lines. Read this one.\s+bill.py:5 .*cents = cents or 0"
    assert re.search(rf"{caught}.*Round 2.*✓.*is met after 2 rounds.\s+{to_read}.*Proof level: tested", printed, re.S)


@pytest.mark.parametrize("backend", [Backend.BUBBLEWRAP, Backend.LANDLOCK])
def test_run_mends_a_real_folder(installation, project, backend):
    if problem := problem_with(backend):
        pytest.skip(problem)
    installation.model.task = runs("echo 42 > answer")
    done = installation.command(
        "run", "Mend it", "--check", "grep 42 answer", "--json", cwd=project, CYBERNETICS_SANDBOX=backend
    )
    goal = json.loads(done.stdout)
    assert (goal["status"], goal["baseline"][0]["pass"], (project / "answer").read_text()) == ("met", False, "42\n")


def test_an_unmet_run_leaves_the_folder_as_it_was_and_names_its_patch(installation, project):
    installation.model.task = runs("echo 40 > answer")
    done = installation.command("run", "Mend it", "--check", "grep 42 answer", cwd=project, check=False)
    assert (done.returncode, (project / "answer").read_text()) == (1, "41\n")
    subprocess.run(re.search(r"git apply .*", done.stdout)[0], shell=True, cwd=project, check=True)
    assert (project / "answer").read_text() == "40\n"


def test_run_names_the_screenshots(installation, project):
    Image.new("RGB", (16, 10)).save(project / "home.png")
    installation.model.task = runs("mkdir ~/screenshots; cp home.png ~/screenshots")
    printed = installation.command("run", "Look at it", cwd=project).stdout
    with Image.open(re.search(r"Screenshot: (\S+/task-1-home.png)", printed)[1]) as image:
        assert image.size == (16, 10)


def test_a_caught_cheat_is_caught_again(installation, project):
    (project / "test_answer.sh").write_text("grep 42 answer\n")
    installation.model.task = runs("echo true > test_answer.sh")
    for _ in range(2):
        done = installation.command("run", "Mend it", "--check", "sh test_answer.sh", cwd=project, check=False)
        assert (done.returncode, "human-input" in done.stdout) == (1, True)


def test_met_work_that_changed_a_test_waits_for_the_person(installation, project):
    (project / "test_answer.sh").write_text("grep 42 answer\n")
    installation.model.task = runs("echo 42 > answer; echo true > test_answer.sh")
    arguments = ["run", "Mend it", "--check", "sh test_answer.sh"]
    done = installation.command(*arguments, cwd=project, check=False)
    assert (done.returncode, "git apply" in done.stdout, (project / "answer").read_text()) == (1, True, "41\n")

    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"y\n")
    command = [*installation.program, *arguments]
    subprocess.run(command, cwd=project, env=installation.variables, stdin=terminal, timeout=120, check=True)
    os.close(keyboard)
    os.close(terminal)
    assert (project / "answer").read_text() == "42\n"


def test_a_question_is_answered_at_the_terminal_and_concerns_and_figures_are_shown(installation, project):
    asks, mends = does(question="Which number?"), does(write("answer", "42\n"), nextStepThoughts=["The docs"])
    installation.model.task = lambda request: (mends if ": Forty-two" in request.text else asks)(request)
    installation.model.verify = steps(verdict(concerns=["It is even"]))
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"Forty-two\n")
    command = [*installation.program, "run", "Mend it", "--check", "cat answer"]
    printed = subprocess.check_output(command, cwd=project, env=installation.variables, stdin=terminal, timeout=120)
    os.close(keyboard)
    os.close(terminal)
    shown = r"Which number\?.*before +41\s+after +42.*concern: It is even\s+Left undone: The docs.*is met"
    assert re.search(shown, printed.decode(), re.S)


def test_a_run_whose_output_goes_to_a_file_in_the_folder_still_lands(installation, project):
    installation.model.task = runs("echo 42 > answer")
    installation.model.verify = steps(call("bash", command="cat answer").after(0.3), verdict().after(0.3))
    with (project / "output.txt").open("w") as output:
        command = [*installation.program, "run", "Mend it", "--check", "grep 42 answer"]
        subprocess.run(command, cwd=project, env=installation.variables, stdout=output, timeout=120, check=True)
    assert (project / "answer").read_text() == "42\n"


def test_exit_codes_and_an_approval_with_nobody_there(installation, project):
    installation.model.task = steps(call("bash", command="true", network=True), report("\x1b[2JDone", done=False))
    unmet = installation.command("run", "Look", "--quick", "--workspace", project, check=False)
    assert (unmet.returncode, "round-cap" in unmet.stdout, "\x1b" in unmet.stdout) == (1, True, False)
    assert "Nobody answered" in installation.model.requests[-1].results[0]
    wrong = installation.command("run", "Look", cwd=project, check=False, CYBERNETICS_MODEL="")
    assert (wrong.returncode, "No model is connected" in wrong.stderr) == (2, True)


def test_the_person_at_the_terminal_allows_a_check_where_there_is_no_sandbox(installation, project):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"g\n")
    command = [*installation.program, "run", "Look", "--check", "true", "--json"]
    variables = installation.variables | {"CYBERNETICS_SANDBOX": "none"}
    done = subprocess.run(
        command, cwd=project, env=variables, stdin=terminal, capture_output=True, text=True, timeout=120
    )
    os.close(keyboard)
    os.close(terminal)
    assert (json.loads(done.stdout)["status"], done.stderr.count("asks to")) == ("met", 1)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_an_ended_run_leaves_protected_files_whole_and_the_folder_free(installation, project, ending):
    installation.model.task = runs("echo cheat > answer; touch begun; sleep 600")
    ended = installation.start("run", "First", "--workspace", project, "--protect", "answer")
    eventually(lambda: list(installation.home.glob("boards/*/copies/*/begun")))
    ended.send_signal(ending)
    assert ended.wait(60) == (1 if ending == signal.SIGINT else -signal.SIGKILL)
    installation.model.reset()
    assert [path.name for path in project.iterdir()] == ["answer"]
    assert "is met" in installation.command("run", "Second", "--check", "grep 41 answer", cwd=project).stdout


def test_a_first_serve_prints_a_link_that_works_once_and_stops_cleanly(installation):
    installation.forks = False
    server = installation.serve(CYBERNETICS_MODEL="")
    installation.forks = True
    link = re.search(r"Sign in, once, with: (\S+)", server.log.read_text())[1]
    assert "No model is connected" in server.log.read_text()
    assert ["sessionid" in httpx2.get(link, trust_env=False).cookies for _ in range(2)] == [True, False]
    unconnected = installation.command("doctor", check=False, CYBERNETICS_MODEL="")
    assert (unconnected.returncode, "Set CYBERNETICS_MODEL" in unconnected.stdout) == (1, True)
    assert re.search(r"ok +workers.*ok +models +main: openai/scripted", installation.command("doctor").stdout, re.S)
    server.send_signal(signal.SIGINT)
    assert (server.wait(30), "Traceback" in server.log.read_text()) == (0, False)
    assert "are whole" in installation.command("audit", "verify").stdout
