"""A trial's checkpoint, as f3cbdc5 wrote it."""

from collections.abc import Iterable, Mapping
from typing import Any


def numbered_history(history: Iterable[Mapping[str, float]]) -> list[dict[str, float]]:
    """Its evaluations had no numbers, there or in the finished trial's results."""
    return [{"evaluation": number, **entry} for number, entry in enumerate(history, 1)]


def optimiser_state(saved: dict[str, Any]) -> dict[str, Any]:
    """The paper's recipe saved the state of torch's own Adam or RMSprop."""
    if "param_groups" not in saved:
        return saved
    states = [saved["state"][index] for index in sorted(saved["state"])]
    squares = [state.get("exp_avg_sq", state.get("square_avg")) for state in states]
    means = [s.get("exp_avg", 0 * square) for s, square in zip(states, squares, strict=True)]
    return {"mean": means, "square": squares}


def with_first_preset(settings: Any) -> Any:
    """A state held no plan, and the preset that was then `cpu` is now `plain`."""
    is_renamed = getattr(settings, "preset", None) == "cpu"
    return settings.model_copy(update={"preset": "plain"}) if is_renamed else settings
