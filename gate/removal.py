import os
import subprocess
from pathlib import Path


def remove_tree(folder: Path) -> None:
    """Delete a tree that commands wrote in. `shutil.rmtree` fails on locked folders and on deep nesting."""
    if not os.path.lexists(folder):
        return
    script = 'rm -rf -- "$1" || { chmod -R u+rwX -- "$1"; rm -rf -- "$1"; }'
    subprocess.run(["/bin/sh", "-c", script, "sh", folder], env={"PATH": os.defpath}, stderr=subprocess.DEVNULL)
