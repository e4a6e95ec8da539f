import numpy as np
import pytest

from tests.data.tables import load, warned

ROWS = 2_000
RNG = np.random.default_rng(0)
LABELS = (RNG.random(ROWS) < 0.05).astype(int)
NOISE = RNG.normal(size=ROWS)
CHANCE = RNG.random(ROWS)


@pytest.mark.parametrize(
    ("column", "words"),
    [
        (np.full(ROWS, 7), "same in every"),
        (np.full(ROWS, np.nan), "same in every"),
        (np.arange(ROWS) + 10_000, "identifier"),
        ([f"P{row}" for row in range(ROWS)], "identifier"),
        (LABELS * 10 + NOISE, "Gives the label away"),
        (np.where(LABELS, "treated", "sent home"), "Gives the label away"),
        (np.where(np.where(LABELS, 0.1, 0.6) > CHANCE, np.nan, NOISE), "Being missing predicts"),
        (np.where(CHANCE < 0.1, -999, NOISE), "--missing=-999"),
        (RNG.choice(["male", "Male", "female"], ROWS), "nearly identical"),
    ],
)
def test_a_misleading_column_is_named(column, words):
    problem = load({"suspect": column, "noise": NOISE[::-1], "label": LABELS})
    assert warned(problem, "'suspect'", words)
    assert not warned(problem, "'noise'")


def test_ordinary_columns_draw_no_warning():
    table = {
        "strong": LABELS * 3 + NOISE,
        "income": RNG.integers(10**4, 10**6, ROWS),
        "percentile": RNG.integers(0, 100, ROWS),
        "colour": RNG.choice(["red", "green"], ROWS),
        "present_or_blank": np.where(CHANCE < 0.5, 1, np.nan),
        **{f"gappy{n}": np.where(RNG.random(ROWS) < 0.3, np.nan, NOISE) for n in range(50)},
        "label": LABELS,
    }
    assert load(table).data.warnings == ()
