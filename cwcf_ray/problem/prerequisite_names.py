"""From what a price list says under `requires` to the names of features."""

from collections.abc import Iterator, Mapping, Sequence

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import listed, suggestion
from cwcf_ray.data.cells.spellings import is_missing, match_name
from cwcf_ray.data.dataset import Dataset
from cwcf_ray.problem.prices import Feature


def with_prerequisites(
    features: Sequence[Feature], data: Dataset, rows: Mapping[str, bool], notes: list[str]
) -> list[Feature]:
    """`rows` says whether each of the price list's is free, even if its columns are left out."""
    # A column of a bundle stands for the bundle.
    owners = {data.schema.columns[at].name: f.name for f in features for at in f.columns}
    owners |= {feature.name: feature.name for feature in features}
    known = [*dict.fromkeys([*owners, *data.left_out])]
    known += [name for name in rows if name != "*" and not match_name(name, known)]

    def find(feature: Feature) -> Iterator[str]:
        for text in (part for cell in feature.requires for part in _split(cell, known)):
            start = f"{feature.name!r} requires {text!r}"
            if (name := match_name(text, known)) is None:
                # Only now, as "Na" may be sodium.
                if is_missing(text):
                    continue
                raise CwcfError(f"{start}, which is no feature.{suggestion(text, known)}")
            if name in owners:
                yield owners[name]
            # What is free is at hand, whether or not it is read.
            elif not rows.get(match_name(name, list(rows)) or ""):
                why = data.left_out.get(name, "ignored")
                raise CwcfError(f"{start}, which is {why}. Keep it, or drop it from 'requires'.")

    found = [f.model_copy(update={"requires": tuple(sorted(set(find(f))))}) for f in features]
    # A step at a price of 0 pays no group's fee, so it earns no discount.
    steps = {f.name for f in found if f.requires and not (f.cost or f.cost_column)}
    found = [f.model_copy(update={"group": None}) if f.name in steps else f for f in found]
    gone = {feature.name for feature in features if feature.gone}
    if stranded := [f.name for f in found if gone.intersection(f.requires) and not f.gone]:
        notes.append(
            f"Without a price for what it requires, {listed(stranded)} can't be bought. "
            "To keep it, price that too."
        )
    return found


def _split(cell: str, known: Sequence[str]) -> list[str]:
    """A name may hold a separator too."""
    for separator in ";|,":
        if separator in cell and not match_name(cell, known):
            return [name for part in cell.split(separator) for name in _split(part, known)]
    return [cell.strip()] if cell.strip() else []
