import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cwcf_ray.core.text import for_cell, for_terminal


@pytest.mark.parametrize("text", ["=SUM(A1)", "+A1", "-1+A1", "@cmd", " =A1", "\t1", "\r1", "'=1"])
def test_formulas_become_text(text):
    assert for_cell(text) == f"'{text}"


@pytest.mark.parametrize("text", ["", "ill", "-1", "+2.5e-3", "-7,2", "a=b", "'quoted'", "$x_1$"])
def test_other_cells_are_left_alone(text):
    assert for_cell(text) == text


def test_control_characters_are_spelt_out():
    assert for_terminal("\x1b[2Jé\n\u202e[red]") == r"\x1b[2Jé\n\u202e[red]"


@settings(derandomize=True, max_examples=300)
@given(st.text("'=-+ 1a\t"), st.text("'=-+ 1a\t"))
def test_different_texts_stay_different_cells(one, other):
    for second in (other, f"'{one}"):
        assert (for_cell(one) == for_cell(second)) == (one == second)
