import sys
from typing import Any

from cybernetics.access import TERMINAL
from cybernetics.actions.organisations import local_organisation
from cybernetics.management.base import ProductCommand
from goals.demo import script
from goals.demo.board import start_demo
from goals.models import Status
from goals.terminal.display import Display
from goals.terminal.session import run_goal


class Command(ProductCommand):
    help = "Watch the loop correct a scripted model on a sample project. It needs no model."

    def handle(self, **options: Any) -> None:
        display = Display()
        display.say("The model is scripted. The files, the sandbox, the check and the controller are real.", "yellow")
        display.say(f"Goal: {script.OBJECTIVE}\n")
        goal = run_goal(lambda: start_demo(local_organisation(), actor=TERMINAL, in_terminal=True), display)
        display.show_outcome(goal)
        display.say(f"The files are in {goal.board.workspace}", "dim")
        if goal.status != Status.MET:
            sys.exit(1)
