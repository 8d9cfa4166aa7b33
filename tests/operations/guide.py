"""The operator's guide is run as it is written."""

import re
from pathlib import Path

GUIDE = Path(__file__).parents[2] / "docs/running-a-server/operations.md"


def blocks(heading):
    section = GUIDE.read_text().partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    return re.findall(r"^```\w+\n(.*?)^```", section, re.DOTALL | re.MULTILINE)
