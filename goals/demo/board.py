import shutil
from pathlib import Path

from cybernetics.access import Actor
from cybernetics.actions.boards import create_board
from cybernetics.models import Organisation
from goals.actions.start import create_goal
from goals.demo import script
from goals.inputs import GoalInput
from goals.models import Round

PROJECT = Path(__file__).parent / "project"


def start_demo(organisation: Organisation, *, actor: Actor, in_terminal: bool = False) -> Round:
    """A new demo board with the sample project in it, and its goal started."""
    board = create_board(organisation, "Demo (scripted model)", actor=actor, is_demo=True)
    shutil.copytree(PROJECT, board.workspace, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))
    goal = GoalInput(
        title=script.TITLE,
        objective=script.OBJECTIVE,
        checks=[script.CHECK],
        protect=[script.PROTECT],
        depth="full",
        executor="ephemeral",
        agent="",
    )
    return create_goal(board, goal, actor=actor, in_terminal=in_terminal)
