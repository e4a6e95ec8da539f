"""The one error that users are meant to see."""

from typing import Any


class CwcfError(ValueError):
    """Bad input or a failed run. The message is one line that names the cause."""


class DamagedFile(CwcfError):
    """A file that cwcf-ray wrote is gone, or is no longer as it was written."""


class TrialsFailed(CwcfError):
    # Of the trials that did finish, if any.
    summary: Any = None


def one_line(cause: object) -> str:
    """A library's message, to go inside a sentence of ours."""
    return " ".join(str(cause).split()).rstrip(".")


def described(error: BaseException) -> str:
    """An error from the user's own code, to end a sentence."""
    return f"{type(error).__name__}: {one_line(error)}."
