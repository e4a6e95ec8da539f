"""Says so when a run can't resume because a later release reads its table more correctly."""

from collections.abc import Iterator
from contextlib import suppress

from cwcf_ray.agents.policy_file import SUFFIX
from cwcf_ray.core import formats
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import listed
from cwcf_ray.data.schema import Schema
from cwcf_ray.storage.folder import RunFolder


def explain_other_reading(folder: RunFolder, schema: Schema) -> None:
    """For a run that differs only in its data's hash. Raises if a correction may be why."""
    stored = next(_stored_schemas(folder), None)
    # Only the columns of an earlier release have no quantity.
    if stored and any(column.quantity for column in stored.columns):
        return
    before = {column.name: column for column in stored.columns} if stored else {}
    changed = [c.name for c in schema.columns if not c.is_coded_like(before.get(c.name, c))]
    raise CwcfError(
        f"{folder} holds a run that differs in the hash of the data and prices"
        f"{f', and in how it read {listed(changed)}' if changed else ''}. If your files are "
        "unchanged, an earlier release began it, and this one corrects how the table is read "
        "(see CHANGELOG.md). Its report and policies still open. To train, choose another --out."
    )


def _stored_schemas(folder: RunFolder) -> Iterator[Schema]:
    for trial in folder.list("policies"):
        for name in folder.list(f"policies/{trial}"):
            with suppress(CwcfError):
                if name.endswith(SUFFIX):
                    content = folder.read(f"policies/{trial}/{name}")
                    with formats.POLICY.opened(content, name) as (body, _):
                        schema = Schema.model_validate(body["table"])
                    yield schema
