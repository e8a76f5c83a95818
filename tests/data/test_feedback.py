import numpy as np
import pytest

from recsim import ConfigError
from recsim.data.feedback import infer_feedback
from recsim.files import ReadOptions
from recsim.files.collect import collect_ratings

BARE = np.nan
# How often each value occurs; the kind; the dislikes.
SCALES = {
    "five stars": ({1: 6, 2: 11, 3: 27, 4: 34, 5: 22}, "stars", [1, 2]),
    "even stars": ({1: 20, 2: 20, 3: 20, 4: 20, 5: 20}, "stars", [1, 2]),
    "love or hate": ({1: 40, 2: 5, 3: 5, 4: 10, 5: 35}, "stars", [1, 2]),
    "only high stars": ({4: 50, 5: 50}, "stars", []),
    "half stars": ({0.5: 2, 2.5: 8, 3: 30, 4.5: 40, 5: 20}, "stars", [0.5, 2.5]),
    "nought to ten": ({0: 2, 4: 8, 5: 10, 8: 60, 10: 20}, "stars", [0, 4]),
    "0 for not rated": ({0: 60, 1: 2, 5: 8, 6: 10, 10: 20}, "stars", [1, 5]),
    "per cent": ({20: 10, 50: 10, 60: 40, 100: 40}, "stars", [20, 50]),
    "around zero": ({-2: 10, -1: 20, 0: 20, 1: 30, 2: 20}, "stars", [-2, -1]),
    "up and down": ({-1: 30, 1: 70}, "thumbs", [-1]),
    "one and zero": ({0: 70, 1: 30}, "thumbs", [0]),
    "quantities": ({1: 70, 2: 18, 3: 7, 4: 3, 5: 2}, "counts", []),
    "plays": ({3: 30, 20: 30, 150: 30, 4_000: 10}, "counts", []),
    "returns": ({-1: 4, 1: 70, 2: 16, 6: 10}, "counts", [-1]),
    "ones": ({1: 100}, "events", []),
    "bare events": ({BARE: 100}, "events", []),
}


def values_of(counts):
    return np.repeat(list(counts), list(counts.values())).astype(np.float32)


def dislikes(feedback, values):
    return np.unique(values[~feedback.liked(feedback.clean(values))]).tolist()


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("stray", [[], [-99], [0], [7], [55], [9_999]])
def test_the_kind_and_its_dislikes_are_inferred_whatever_one_stray_value(scale, stray):
    counts, kind, disliked = SCALES[scale]
    values = values_of(counts)
    feedback = infer_feedback(np.r_[values, stray])
    assert (feedback.kind, dislikes(feedback, values)) == (kind, disliked)


def test_one_negative_among_events_is_a_dislike():
    values = values_of({BARE: 12, -1: 1})
    assert dislikes(infer_feedback(values), values) == [-1]


def test_the_config_overrides_the_kind_and_the_line():
    values = values_of(SCALES["five stars"][0])
    assert dislikes(infer_feedback(values, "counts"), values) == []
    assert dislikes(infer_feedback(values, dislike_below=4), values) == [1, 2, 3]
    with pytest.raises(ConfigError):
        infer_feedback(values, "hearts")


@pytest.mark.parametrize(
    ("file", "description"),
    [
        ("ml-latest-small/ratings.csv", "stars from 0.5 to 5, below 2.75 is a dislike"),
        ("movietweetings-100k/ratings.dat", "stars from 0 to 10, below 5 is a dislike"),
        (
            "book-crossing-slice/BX-Book-Ratings.csv",
            'stars from 1 to 10, below 5.5 is a dislike, 0 means "not rated"',
        ),
    ],
)
def test_public_scales(real_data, file, description):
    ratings = collect_ratings(real_data / file, ReadOptions(encoding="latin-1"))
    assert infer_feedback(ratings.values).describe() == description
