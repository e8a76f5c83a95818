import pytest
from hypothesis import given
from hypothesis import strategies as st

from recsim.data.query_text import normalise, tidy


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("  Tent \t Pegs\n", "tent pegs"),
        ("C++", "c++"),
        ("c#", "c#"),
        ("ＴＥＮＴ\u3000ｐｅｇｓ", "tent pegs"),
        ("Cre\u0300me", "crème"),
        ("STRAẞE", "strasse"),
        ("ПАЛАТКА", "палатка"),
        ("ﾃﾝﾄ", "テント"),
        ("te\u200bnt\x00", "tent"),
        ("tent\xa0pegs\ud800", "tent pegs"),
        (" \u200b ", ""),
    ],
)
def test_spellings_share_one_form(typed, expected):
    assert normalise(typed) == expected


def test_tidy_keeps_case_and_joiners_but_no_terminal_escape():
    assert tidy(" Tent\x1b[2J  \u202eP\u200cegs") == "Tent[2J P\u200cegs"


@given(st.text())
def test_normalising_twice_or_after_tidying_changes_nothing(text):
    assert normalise(normalise(text)) == normalise(tidy(text)) == normalise(text)
