"""The checks' `sitecustomize`: where an editable install names the person's folder, it is made to name the copy.

Otherwise a module that a variant lacks would be imported from the folder. This runs on the project's own Python.
"""

import os
import sys

HERE = os.path.dirname(__file__)
COPY = os.path.dirname(os.path.dirname(HERE))
with open(HERE + "/origins", "rb") as file:
    ORIGINS = os.fsdecode(file.read()).split("\0")


def moved(path: str) -> str:
    places = [COPY + path[len(origin) :] for origin in ORIGINS if (path + "/").startswith(origin + "/")]
    return next((place for place in places if os.path.isdir(os.path.dirname(place))), path)


sys.path[:] = [moved(path) for path in sys.path if path != HERE]
for module in [module for name, module in sys.modules.items() if name.startswith("__editable__")]:
    for package, path in getattr(module, "MAPPING", {}).items():
        module.MAPPING[package] = moved(path)
    for paths in getattr(module, "NAMESPACES", {}).values():
        paths[:] = map(moved, paths)

ours = sys.modules.pop("sitecustomize")
try:
    __import__("sitecustomize")  # the one that this hides
except ImportError:
    sys.modules["sitecustomize"] = ours
