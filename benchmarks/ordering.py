"""Tables whose complete values are known, and past records of them under a rule of ordering.

Every rule depends only on values that were recorded before. benchmarks/records.py uses these.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

LABELS = ("logistic", "clusters", "rules", "linear number", "curved number")
RULES = ("routine", "triage", "cascade", "reflex")


class Table(NamedTuple):
    name: str
    complete: pd.DataFrame
    records: pd.DataFrame
    settings: dict


def generated(seed, test_rows=0):
    """Each 20 seeds in a row have every kind of label with every rule.

    It has 1,500 to 5,000 rows, and any further `test_rows`.
    """
    random = np.random.default_rng(seed)
    kind, rule = LABELS[seed % len(LABELS)], RULES[seed % len(RULES)]
    rows, width = int(random.integers(1500, 5000)) + test_rows, int(random.integers(6, 13))
    values = random.normal(size=(rows, 3)) @ random.normal(0, 0.6, (3, width))
    values += random.normal(size=(rows, width))
    values, labels = _labelled(kind, values / values.std(axis=0), random)
    complete = pd.DataFrame({f"x{at}": _measured(own, random) for at, own in enumerate(values.T)})
    names = random.permutation(complete.columns).tolist()
    prices = dict(zip(names, random.choice([1.0, 2, 5, 10], width).tolist(), strict=True))
    prices |= dict.fromkeys(names[: random.integers(3)], 0.0)
    records = ordered(complete, rule, names[:2], random)
    rest = {
        "label": labels,
        "split": random.choice(["train", "validation", "test"], rows, p=[0.6, 0.2, 0.2]),
    }
    rest["split"][:test_rows] = "test"
    settings = {"costs": prices, "split_column": "split"}
    settings |= {"task": "regression"} if "number" in kind else {}
    return Table(f"{kind}, {rule}", complete.assign(**rest), records.assign(**rest), settings)


def ordered(complete, rule, always, random):
    """Blank what the rule didn't order. Everyone has the columns `always`."""
    records, earlier = complete.copy(), list(always)
    others = [name for name in complete if name not in (*always, "label", "split")]
    for name in random.permutation(others).tolist():
        trigger = records[random.choice(always if rule == "triage" else earlier)]
        ranks = trigger.rank(pct=True).to_numpy(float, na_value=np.nan)
        is_high = (ranks if random.random() < 0.5 else 1 - ranks) > random.uniform(0.4, 0.7)
        chance = np.where(is_high, random.uniform(0.7, 0.95), random.uniform(0.1, 0.35))
        if rule == "routine":
            chance = random.uniform(0.3, 0.8)
        elif rule == "reflex" and random.random() < 0.5:
            chance = is_high
        records[name] = records[name].where(random.random(len(records)) < chance)
        earlier.append(name)
    return records


def _labelled(kind, values, random):
    rows, width = values.shape
    a, b, c, d, e = values.T[:5]
    score = values @ (random.normal(size=width) * 0.75 ** np.arange(width))
    score, noise = score / score.std(), random.uniform(0.15, 0.6)
    if kind == "logistic":
        return values, (score + noise * random.logistic(size=rows) > random.uniform(0, 1)) * 1
    if kind == "clusters":
        classes = int(random.integers(3, 6))
        cluster = random.integers(2 * classes, size=rows)
        return values + random.normal(0, 1.1, (2 * classes, width))[cluster], cluster // 2
    if kind == "rules":
        cuts = random.normal(0, 0.4, 4)
        truth = np.where(a > cuts[0], b > cuts[1], (c > cuts[2]) & (d < cuts[3]))
        return values, (truth ^ (random.random(rows) < noise / 6)) * 1
    if kind == "curved number":
        score = (2 * np.sin(1.5 * a) + b * c + 0.7 * d**2 + e) / 2.2
    return values, score + noise * random.normal(size=rows)


def _measured(values, random):
    """As it is, skewed like a concentration, or in a few grades."""
    form = random.choice(["plain", "skewed", "graded"], p=[0.55, 0.3, 0.15])
    if form == "graded":
        return np.array(list("abcd"))[np.digitize(values, [-0.7, 0, 0.7])]
    return (np.exp(values / 1.5) if form == "skewed" else values).round(3)
