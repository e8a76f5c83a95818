"""One user's history as numbers: a column of features for each distinct item, newest first."""

import numpy as np

from recsim.data.activity import EVERY_KIND, KINDS
from recsim.data.events import PURCHASE
from recsim.limits import RECENT_EVENTS
from recsim.runtime.compiled import kernel
from recsim.sources.blend.traits import IS_WITHHELD, REPEATS, TRAITS

(
    STEPS_SINCE,  # Since the item's newest row. Counts and spans are logarithms.
    MOMENTS_SINCE,
    TIME_SINCE,
    IS_LAST,
    IS_SECOND_LAST,
    MOMENT_SIZE,
    MOMENTS,  # That hold the item.
    QUICKLY_FADED,  # The same, with older moments counting for less.
    SLOWLY_FADED,
    FADED_BY_TIME,
    ROWS_A_MOMENT,
    GOALS,
    IS_REPEATED,
    MOMENTS_KNOWN,  # Since its first row.
    USER_ITEMS,  # The rest of these are the same for all of a user's items.
    USER_ROWS,
    USER_MOMENTS,
    USER_REPEATS,
    FIRST_KIND,  # Then a flag for each kind, and the item's traits.
) = range(19)
FIRST_TRAIT = FIRST_KIND + KINDS
FEATURES = FIRST_TRAIT + TRAITS

# So many of the newest items bring in their neighbours, along with the rest of their moment.
NEWEST_ITEMS = 64
_SEASON_SECONDS = 60 * 86_400
# An item that people buy again this much less often than others is not offered for a repeat.
_SELDOM_REPEATED = np.log(0.2)
_DURABLE = 1 << KINDS


@kernel
def describe(
    items: np.ndarray,
    kinds: np.ndarray,
    seconds: np.ndarray,
    traits: np.ndarray,
    goal: int,
    barred: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """The items, their features, which may come again, and how many bring in neighbours."""
    oldest = max(0, len(items) - RECENT_EVENTS)
    size = len(items) - oldest
    table = np.zeros(4 * size + 1, np.int32)  # Open addressing: an item's place, plus 1.
    found, shown = np.empty(size, np.int32), np.zeros(size, np.int32)
    sums = np.zeros((size, USER_ITEMS), np.float32)
    count = newest = moment = visits = 0
    end, quickly = len(items), 1.0
    while end > oldest and (count < NEWEST_ITEMS or barred != EVERY_KIND):
        first = end - 1
        while first > oldest and seconds[first - 1] == seconds[first]:
            first -= 1
        gap = np.float32(np.int64(seconds[-1]) - np.int64(seconds[first]))
        slowly, by_time = (
            1 / np.sqrt(np.float32(1 + moment)),
            np.exp(-gap / np.float32(_SEASON_SECONDS)),
        )
        brings_neighbours = count < NEWEST_ITEMS
        for row in range(first, end):
            slot = (items[row] * 2_654_435_761 & 0xFFFF_FFFF) * len(table) >> 32
            while table[slot] and found[table[slot] - 1] != items[row]:
                slot = (slot + 1) % len(table)
            if not table[slot]:
                found[count], table[slot] = items[row], count + 1
                sums[count, STEPS_SINCE] = len(items) - end + (end - first - 1) / 2
                sums[count, MOMENTS_SINCE], sums[count, TIME_SINCE] = moment, gap / 600
                sums[count, MOMENT_SIZE], sums[count, MOMENTS_KNOWN] = end - first, -1
                count += 1
            at = table[slot] - 1
            if sums[at, MOMENTS_KNOWN] != moment:
                sums[at, MOMENTS_KNOWN], visits = moment, visits + 1
                sums[at, MOMENTS] += 1
                sums[at, QUICKLY_FADED] += quickly
                sums[at, SLOWLY_FADED] += slowly
                sums[at, FADED_BY_TIME] += by_time
            sums[at, ROWS_A_MOMENT] += 1
            sums[at, GOALS] += goal >> kinds[row] & 1
            shown[at] |= 1 << kinds[row]
        newest = count if brings_neighbours else newest
        end, moment, quickly = first, moment + 1, quickly * 0.7

    kept = 0
    for at in range(count):
        bought_once = shown[at] >> PURCHASE & 1 and sums[at, GOALS] <= 1
        is_withheld = traits.shape[1] > IS_WITHHELD and traits[found[at], IS_WITHHELD] > 0
        if is_withheld or (bought_once and traits[found[at], REPEATS] < _SELDOM_REPEATED):
            shown[at] |= _DURABLE
        table[kept] = at
        kept += at < newest or not shown[at] & (barred | _DURABLE)
    features = np.empty((FEATURES, kept), np.float32)
    described, again = np.empty(kept, np.int32), np.empty(kept, np.bool_)
    whole = (
        np.log(max(newest, 1)),
        np.log(size + 1) / 2,
        np.log(moment + 1) / 2,
        np.log((visits + 1) / (count + 1)) * 2,
    )
    one = np.float32(1)
    for column in range(kept):
        at = table[column]
        described[column], again[column] = found[at], not shown[at] & (barred | _DURABLE)
        features[STEPS_SINCE, column] = np.log(one + sums[at, STEPS_SINCE])
        features[MOMENTS_SINCE, column] = np.log(one + sums[at, MOMENTS_SINCE])
        features[TIME_SINCE, column] = np.log(one + sums[at, TIME_SINCE]) / 4
        features[IS_LAST, column] = sums[at, MOMENTS_SINCE] == 0
        features[IS_SECOND_LAST, column] = sums[at, MOMENTS_SINCE] == 1
        features[MOMENT_SIZE, column] = np.log(sums[at, MOMENT_SIZE]) / 2
        features[MOMENTS, column] = np.log(sums[at, MOMENTS])
        features[QUICKLY_FADED, column] = np.log(np.float32(0.1) + sums[at, QUICKLY_FADED]) / 2
        features[SLOWLY_FADED, column] = np.log(sums[at, SLOWLY_FADED])
        features[FADED_BY_TIME, column] = np.log(np.float32(0.05) + sums[at, FADED_BY_TIME]) / 2
        features[ROWS_A_MOMENT, column] = np.log(sums[at, ROWS_A_MOMENT] / sums[at, MOMENTS])
        features[GOALS, column] = np.log(one + sums[at, GOALS])
        features[IS_REPEATED, column] = sums[at, MOMENTS] > 1
        features[MOMENTS_KNOWN, column] = np.log(one + sums[at, MOMENTS_KNOWN]) / 2
        for feature in range(len(whole)):
            features[USER_ITEMS + feature, column] = whole[feature]
        for kind in range(KINDS):
            features[FIRST_KIND + kind, column] = shown[at] >> kind & 1
        for trait in range(TRAITS):
            features[FIRST_TRAIT + trait, column] = traits[found[at], trait]
    return described, features, again, newest
