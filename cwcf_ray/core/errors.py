"""The one error that users are meant to see."""


class CwcfError(ValueError):
    """Bad input or a failed run. The message is one line that names the cause."""
