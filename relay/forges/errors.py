"""Why a forge did not do what it was asked. A message names the cause and the mend, and never holds the token."""

from datetime import datetime

from cybernetics.errors import Refusal


class ForgeError(Refusal):
    status = 422
    passing = False
    """Whether the same request may succeed later, with nobody's help."""


class TokenRefused(ForgeError):
    """It is wrong, has expired or was revoked."""


class NotPermitted(ForgeError):
    pass


class Missing(ForgeError):
    """It is not there, or the token may not see it: a forge does not say which."""


class Moved(ForgeError):
    """The repository was renamed or transferred. What was asked for is still there, so this is not `Missing`."""


class Rejected(ForgeError):
    """The request conflicts with how things stand, as does a pull request for a branch that was deleted."""


class ForgeDown(ForgeError):
    passing = True


class RateLimited(ForgeError):
    passing = True

    def __init__(self, message: str, until: datetime) -> None:
        super().__init__(message)
        self.until = until
