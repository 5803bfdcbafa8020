"""The exceptions that all parts of the package share."""

from typing import Any


class CvxfqiError(Exception):
    """The base class of every exception that the package raises deliberately."""


class InputError(CvxfqiError, ValueError):
    """An argument or a file cannot be used; the message names it and the index or line."""


class UnsupportedError(CvxfqiError):
    """A backend cannot take this problem: the wrong kind, too large, or not installed."""


class InfeasibleError(CvxfqiError):
    """No point meets the constraints."""


class NotCertifiedError(CvxfqiError):
    """No answer could be certified within tol. `best` is the best Solution found, or None."""

    def __init__(self, message: str, best: Any = None) -> None:
        super().__init__(message)
        self.best = best  # typed Any because Solution is in a higher layer
