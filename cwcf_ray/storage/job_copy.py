"""The copy of a folder that `ray job submit --working-dir` runs in. It vanishes with the job."""

import os
import re
from pathlib import Path

COPIES = "/runtime_resources/working_dir_files/"
_IN_A_COPY = re.compile(rf".*{COPIES}[^/]+(?:/(.*))?")


def lasting_path(path: str) -> str:
    """The absolute path, or within a job's copy the relative one, which fits the original too."""
    absolute = Path(path).absolute()
    inside = _IN_A_COPY.fullmatch(Path(os.path.normpath(absolute)).as_posix())
    return (inside[1] or ".") if inside else str(absolute)
