"""What a policy leaves of a mean budget, in the words of every route that hands one over."""

from cwcf_ray.agents.facts import Facts
from cwcf_ray.core.text import rounded

# A policy that spends this share may be short only by the luck of the validation rows.
_SPENT = 0.9


def unspent(budget: float | None, cost: float, why: str) -> list[str]:
    """A note, if a policy of this validation cost leaves much of the budget."""
    if budget is None or cost >= _SPENT * budget:
        return []
    return [
        f"The policy for the mean budget of {budget:,.10g} spends {rounded(cost)} on validation "
        f"rows, and leaves {rounded(budget - cost)} unspent. {why}".rstrip()
    ]


def unspent_by(facts: Facts, budget: float | None) -> list[str]:
    return unspent(budget, facts.validation.cost, facts.why_unspent) if facts.validation else []
