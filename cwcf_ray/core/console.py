"""Lines of progress, on the console that a run was given."""

from rich.console import Console
from rich.text import Text

from cwcf_ray.core.text import for_terminal


def say(console: Console, line: str) -> None:
    """Print text as it is: no markup, and no break within a path."""
    console.print(Text(for_terminal(line)), soft_wrap=True)
