import re
from pathlib import Path

from cwcf_ray.core import formats


def test_the_manual_gives_every_stored_formats_version():
    page = (Path(__file__).parents[2] / "docs/formats.md").read_text(encoding="utf-8")
    listed = {name: int(n) for n, name in re.findall(r"\| (\d+) \| `(\w+)` \|$", page, re.M)}
    stored = {name: f.version for name, f in vars(formats).items() if isinstance(f, formats.Format)}
    assert listed == stored
