"""An embedded server with one slot, on a small disk of its own. It is killed during a set-up, and its disk fills."""

import subprocess
from contextlib import suppress
from pathlib import Path

from tests.support.installation import COMMAND, Installation, eventually
from tests.support.model_server import call
from tests.support.scripts import ScriptedModel, report, steps

PATIENCE_SECONDS = 120
MOUNT = 'mount -t tmpfs -o size=256m small "$0" && echo mounted && cat'
PAUSE = "2.0625"
"""Of the set-up. No other process sleeps for just so long."""
SET_UP = f"mkdir installed && sleep {PAUSE} && touch installed/whole"
FILLING = ["head -c 300M /dev/zero > big", "for n in $(seq 300); do head -c 1M /dev/zero > big$n; sleep .01; done"]


def faults_on_a_small_disk(folder):
    """Returns the breaches by invariant. Only the installation's own processes see the mount."""
    (home := folder / "home").mkdir(parents=True)
    mounting = ["unshare", "--map-root-user", "--mount", "sh", "-c", MOUNT, home]
    with subprocess.Popen(mounting, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as disk, ScriptedModel() as model:
        assert disk.stdout.readline(), "A small disk cannot be mounted without user namespaces."
        with Installation(folder, model, embedded=True) as installation:
            installation.program = ["nsenter", f"-t{disk.pid}", "-U", "-m", "--preserve-credentials", *COMMAND]
            installation.variables |= {"CYBERNETICS_CHECK_SLOTS": "1"}
            server = Server(installation, Path(f"/proc/{disk.pid}/root{home}"))
            invariants = (
                a_killed_set_up_starts_clean_and_frees_its_slot,
                a_command_that_fills_the_disk_is_stopped_and_told_why,
                a_full_disk_is_reported_and_can_be_cleared,
            )
            return {invariant: list(invariant(server)) for invariant in invariants}


class Server:
    def __init__(self, installation, home):
        self.installation, self.model, self.home = installation, installation.model, home
        installation.command("addorg", "team")
        token = installation.token("admin", "admin")
        self.process = installation.serve()
        self.api = installation.api(token)

    def start(self, *checks, **board):
        self.board = self.api.post("/boards", json={"title": "Board", **board}).raise_for_status().json()["id"]
        return self.tool("start", title="Job", checks=checks, waitSeconds=0).raise_for_status().json()["goalId"]

    def tool(self, action, **arguments):
        return self.api.post(f"/boards/{self.board}/tool", json={"action": action, **arguments})

    def at_rest(self, goal):
        eventually(lambda: not self.api.get(f"/goals/{goal}").json()["running"], PATIENCE_SECONDS)
        return self.api.get(f"/goals/{goal}").json()

    def fill(self):
        """As another program would."""
        eventually((self.home / "reserve").exists)
        with suppress(OSError), (self.home / "filler").open("ab", buffering=0) as filler:
            for _megabyte in range(300):
                filler.write(bytes(2**20))


def a_killed_set_up_starts_clean_and_frees_its_slot(server):
    goal = server.start("test -f installed/whole", environment={"setup": SET_UP})
    eventually(_is_setting_up, PATIENCE_SECONDS)
    server.process.kill()
    server.process.wait()
    server.installation.serve()
    if (goal := server.at_rest(goal))["status"] != "met":
        yield f"the goal is {goal['status']}: {goal['paused']}"


def _is_setting_up():
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            if file.read_bytes() == f"sleep\0{PAUSE}\0".encode():
                return True
    return False


def a_command_that_fills_the_disk_is_stopped_and_told_why(server):
    commands = [command for filling in FILLING for command in (filling, "rm big*")]
    server.model.task = steps(*(call("bash", command=command) for command in commands), report())
    if (goal := server.at_rest(server.start()))["status"] != "met":
        yield f"the goal is {goal['status']}: {goal['paused']}"
    for command, result in zip(commands, server.model.asked("task")[-1].results, strict=True):
        if ("disk is nearly full" if command in FILLING else "[Exit code 0]") not in result or "No space" in result:
            yield f"`{command}` gave: {result}"


def a_full_disk_is_reported_and_can_be_cleared(server):
    asked, command = len(server.model.requests), server.installation.command
    server.model.task = steps(call("bash", command="sleep 100"))
    goal = server.start()
    eventually(lambda: len(server.model.requests) > asked)
    server.fill()
    if (cancelled := server.tool("cancel", goalId=goal)).status_code != 200:
        yield f"cancel gave {cancelled.status_code}"
    eventually(lambda: "result" in server.tool("collect", goalId=goal, waitSeconds=1).json(), PATIENCE_SECONDS)

    (server.home / "filler").unlink()
    eventually((server.home / "reserve").exists)
    server.installation.kill()
    server.fill()
    if "fail  disk" not in (doctor := command("doctor", check=False)).stdout:
        yield f"doctor said: {doctor.stdout}{doctor.stderr}"
    if (pruned := command("prune", "--days", "1", check=False)).returncode:
        yield f"prune said: {pruned.stderr}"
