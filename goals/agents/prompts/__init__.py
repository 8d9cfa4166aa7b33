"""What models are told, as Django templates."""

from functools import cache
from pathlib import Path
from typing import Any

from django.template import Context, Engine, Template


def prompt(name: str, /, **values: Any) -> str:
    return _template(name).render(Context(values, autoescape=False, use_l10n=False)).strip()


@cache
def _template(name: str) -> Template:
    return Engine(dirs=[str(Path(__file__).parent)], autoescape=False).get_template(f"{name}.md")
