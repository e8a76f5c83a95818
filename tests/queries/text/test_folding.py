import pytest
from hypothesis import given
from hypothesis import strategies as st

from recsim.queries.text.folding import plain
from tests.queries.logs import build, ids, searched


@pytest.mark.parametrize(
    ("logged", "typed"),
    [
        ("ışık", "IŞIK"),
        ("istanbul", "İSTANBUL"),
        ("straße", "STRASSE"),
        ("łóżko", "lozko"),
        ("đèn", "den"),
        ("ёлка", "елка"),
        ("καφές", "ΚΑΦΕΣ"),
        ("テント", "てんと"),
        ("テント", "ﾃﾝﾄ"),
        ("كتاب", "كِتـاب"),
        ("كرسي", "کرسی"),
        ("ספר", "סֵפֶר"),
        ("ज़ीरा", "जीरा"),
        ("ps 5", "ps ٥"),
    ],
)
def test_a_scripts_ordinary_variants_match(logged, typed):
    related = build(searched(logged, "A") + searched("other", "A"))
    assert ids(related, typed) == ["other"]
    assert [entry.id for entry in related.complete(typed, 5)] == [logged]


@pytest.mark.parametrize(("one", "other"), [("パン", "バン"), ("कम", "काम"), ("ปา", "ป่า")])
def test_a_mark_that_is_part_of_the_spelling_stays(one, other):
    assert plain(one) != plain(other)


@given(st.text(st.characters(max_codepoint=0x24F)))
def test_folding_latin_text_twice_changes_nothing(text):
    assert plain(plain(text)) == plain(text)
