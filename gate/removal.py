import os
import subprocess
import threading
import uuid
from pathlib import Path


def remove_tree(*folders: Path) -> None:
    """Deletes trees that commands wrote in. `shutil.rmtree` fails on locked folders and on deep nesting."""
    script = 'rm -rf -- "$1" || { chmod -R u+rwX -- "$1"; rm -rf -- "$1"; }'
    for folder in filter(os.path.lexists, folders):
        subprocess.run(["/bin/sh", "-c", script, "sh", folder], env={"PATH": os.defpath}, stderr=subprocess.DEVNULL)


def discard_tree(folder: Path, *, trash: Path) -> None:
    """Moves a tree into `trash`, which a thread then empties, along with whatever a crash left there."""
    trash.mkdir(parents=True, exist_ok=True)
    try:
        folder.rename(trash / uuid.uuid4().hex)
    except OSError:  # it is missing, or a command locked it
        remove_tree(folder)
    threading.Thread(target=remove_tree, args=list(trash.iterdir()), name="trash", daemon=False).start()
