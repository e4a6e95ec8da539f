"""How long a case waits for its purchases, in words."""

import math
from collections.abc import Iterator

from cwcf_ray.core.text import counted, percent, rounded
from cwcf_ray.results.metrics.scores import Scores, Waiting
from cwcf_ray.tasks.wording import Tile


def waiting_sentences(scores: Scores) -> Iterator[str]:
    if scores.waiting:
        yield describe_waiting(scores.waiting)


def describe_waiting(waiting: Waiting) -> str:
    if not waiting.largest_rounds:
        return "No case waits for a purchase."
    mean, largest, latency = waiting.mean_latency, waiting.largest_latency, ""
    if mean is not None and largest is not None:
        usual = "" if math.isclose(mean, largest) else f"{rounded(mean)} on average, and "
        latency = f" It waits {usual}{largest:,g}{' at most' if usual else ''}."
    rounds = counted(waiting.largest_rounds, "round")
    if waiting.mean_rounds == waiting.largest_rounds:
        return f"Every case takes {rounds}.{latency}"
    if waiting.largest_rounds == 1:
        return f"A case takes at most 1 round, and {percent(waiting.mean_rounds)} need it.{latency}"
    return f"A case takes up to {rounds}, and {rounded(waiting.mean_rounds)} on average.{latency}"


def waiting_tile(waiting: Waiting) -> Tile:
    most, mean = waiting.largest_rounds, waiting.mean_latency
    name = "Rounds per case" if mean is None else "Wait per case"
    if not most:
        return Tile(name, "0", "no case waits for a purchase")
    is_fixed = waiting.mean_rounds == most
    rounds = f"{'' if is_fixed else 'up to '}{counted(most, 'round')}"
    if mean is not None:
        return Tile(name, rounded(mean), f"at most {waiting.largest_latency:,g}, in {rounds}")
    if is_fixed:
        return Tile(name, f"{most:,}", "the same for every case")
    return Tile(name, rounded(waiting.mean_rounds), rounds)
