"""Django settings. Everything an operator may change comes from the environment: see docs/configuration.md."""

from cybernetics.settings.base import *  # noqa: F403
from cybernetics.settings.proxy import *  # noqa: F403
from cybernetics.settings.services import *  # noqa: F403
from cybernetics.settings.web import *  # noqa: F403
