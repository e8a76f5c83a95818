import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import OSA

from recsim.data.vocabulary import Vocabulary
from recsim.queries.text.spelling import Speller

WORDS = st.text("abя", min_size=3, max_size=11)


@given(st.sets(WORDS, max_size=25), WORDS, st.integers(1, 2))
def test_the_index_finds_what_a_scan_finds(known, typed, edits):
    known |= {typed[1:] + "ab", typed + "b", typed[1] + typed[0] + typed[2:], "я" + typed}
    words, _ = Vocabulary.of(list(known))
    found = Speller.of(words, np.ones(len(words))).within(typed, edits)
    assert words.keys(found) == sorted(w for w in known if 0 < OSA.distance(typed, w) <= edits)


def test_fewer_edits_win_and_then_more_use():
    words, _ = Vocabulary.of(["battery", "buttery", "lottery"])
    speller = Speller.of(words, np.array([2, 1, 9]))
    assert words.key(speller.nearest("bittery")) == "battery"
