"""Whether labels come for some answers more than for others, which would bias every score."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from cwcf_ray.core.arrays import Bools, Floats, Ints
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import counted, percent
from cwcf_ray.data.cells.conversion import distinct_texts
from cwcf_ray.data.dataset import strata

# The latest cases still await theirs, so each is compared with those of its own period.
_PERIODS, _LEAST_IN_A_PERIOD = 20, 200
# Over all the answers.
_FALSE_ALARM = 0.001
_LEAST_CASES = 5
# An answer's share of labels against the others', or the reverse: for a warning, and a refusal.
_UNEVEN, _SELECTIVE = 0.95, 0.8
_MOST_ANSWERS = 50


def check_labels_are_even(
    answers: pa.ChunkedArray, referred: Bools, labelled: Bools
) -> Iterator[str]:
    """For cases in order of time. It gives a warning if they are only a little uneven."""
    # scipy is slow to import.
    from scipy.special import bdtr, bdtrc

    if labelled.all():
        return
    kinds, names = _kinds(answers, referred)
    cases, found = np.bincount(kinds), np.bincount(kinds, labelled)
    expected = np.bincount(kinds, _share_in_its_period(labelled))
    share = (expected / cases.clip(1)).clip(0, 1)
    chances = 2 * np.minimum(bdtr(found, cases, share), bdtrc(found - 1, cases, share))
    is_sure = (chances < _FALSE_ALARM / len(cases)) & (abs(found - expected) >= _LEAST_CASES)
    own, rest = found * (expected.sum() - expected), (found.sum() - found) * expected
    evenness = np.where(is_sure, np.minimum(own, rest) / np.maximum(own, rest).clip(1e-9), 1)
    if evenness[at := int(evenness.round(6).argmin())] >= _UNEVEN:
        return
    # Of two answers, the rarer says more.
    at = int(cases.argmin()) if len(cases) == 2 else at
    others = (found.sum() - found[at]) / (cases.sum() - cases[at])
    said = (
        f"Labels have come for {found[at]:,.0f} of the {counted(int(cases[at]), 'case')} "
        f"{names[at]} ({percent(found[at] / cases[at])}), and for {percent(others)} of the others."
    )
    if evenness.min() < _SELECTIVE:
        raise CwcfError(
            f"{said} When labels follow from the answer, the labelled cases can't show how any "
            "policy does. Get the labels of a random sample of all cases, whatever their answer, "
            "and give only those. If some just take longer, give those of an earlier period. "
            "If the file lists only one outcome, such as chargebacks, add the other cases."
        )
    yield (
        f"{said} So the figures are a little biased. "
        "Get the missing labels, or those of a random sample."
    )


def _kinds(answers: pa.ChunkedArray, referred: Bools) -> tuple[Ints, list[str]]:
    """Each case's kind of answer, and words for each kind. Many numbers go by their ranges."""
    numbers = answers.to_numpy() if pa.types.is_floating(answers.type) else np.zeros(0)
    if len(np.unique(numbers)) > _MOST_ANSWERS:
        codes: Ints = np.unique(strata(numbers), return_inverse=True)[1]
        parts = (numbers[codes == code] for code in range(codes.max() + 1))
        names = [f"with an answer from {own.min():.4g} to {own.max():.4g}" for own in parts]
    else:
        codes, texts = distinct_texts(answers)
        names = [f"with the answer {text!r}" for text in texts]
    return np.where(referred, len(names), codes), [*names, "that were referred"]


def _share_in_its_period(labelled: Bools) -> Floats:
    count = int(np.clip(len(labelled) // _LEAST_IN_A_PERIOD, 1, _PERIODS))
    periods = np.arange(len(labelled)) * count // len(labelled)
    shares: Floats = (np.bincount(periods, labelled) / np.bincount(periods))[periods]
    return shares
