"""Whether all that a finished trial wrote is still there, and whole."""

import io
import zipfile

from cwcf_ray.core import formats
from cwcf_ray.results.trials.records import TrialResult, arrays_name, read_record
from cwcf_ray.storage.folder import RunFolder


def check_trial(folder: RunFolder, key: str) -> None:
    """Raises `DamagedFile`. A file from a newer release is refused as usual."""
    result = read_record(folder, key, TrialResult)
    if result is None:
        return
    rows = arrays_name(key)
    content = folder.read_own(rows)
    with formats.RESULTS.reading(folder.location(rows)):
        if zipfile.ZipFile(io.BytesIO(content)).testzip():
            raise zipfile.BadZipFile
    for name in filter(None, (point.policy for point in result.points)):
        formats.POLICY.check(folder.read_own(name), folder.location(name))
