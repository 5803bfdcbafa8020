"""Importing the libraries that only an extra of the package installs."""

from collections.abc import Iterator
from contextlib import contextmanager

from cvxfqi.errors import InputError


class MissingExtraError(InputError):
    """An optional library is not installed."""


@contextmanager
def require_extra(extra: str, purpose: str) -> Iterator[None]:
    """Turn a failed import inside the block into an error that names the extra to install."""
    try:
        yield
    except ImportError as error:
        raise MissingExtraError(
            f"{purpose} needs a library that cannot be imported ({error}); "
            f"run: pip install 'cvxfqi[{extra}]'"
        ) from None
