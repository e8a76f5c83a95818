from datetime import UTC, date, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recsim.data.cells import checked_time
from tests.files.rows import ratings, refusal, seconds

MOMENT = seconds(2024, 1, 31, 14, 30)


def times(cells, **options):
    frame = pd.DataFrame({"user": 1, "item": 1, "time": cells})
    return [row[3] for row in ratings(frame, **options)]


@pytest.mark.parametrize(
    "cell",
    [
        *(int(MOMENT) * scale for scale in (1, 10**3, 10**6, 10**9)),
        MOMENT,
        str(int(MOMENT)),
        202401311430,
        "2024-01-31 14:30",
        "2024-01-31T14:30:00.000Z",
        "2024-01-31T15:30:00+01:00",
        "2024-01-31 14:30:00 UTC",
        "2024-01-31 2:30 PM",
        "2024/01/31 14:30:00",
        "31.01.2024 14:30",
        "1/31/24 2:30 PM",
        "Jan 31, 2024, 2:30 pm",
        "Wed, 31 Jan 2024 14:30:00 GMT",
        "31/Jan/2024:09:30:00 -0500",
        datetime(2024, 1, 31, 14, 30),
        datetime(2024, 1, 31, 16, 30, tzinfo=timezone(timedelta(hours=2))),
        np.datetime64("2024-01-31T14:30:00"),
    ],
    ids=str,
)
def test_each_way_to_write_a_time(cell):
    assert times([cell, None]) == [MOMENT, None]
    assert checked_time(cell) == MOMENT * 10**6


def test_one_column_may_mix_them():
    cells = ["2024-01-31T15:30+01:00", "2024-01-31T14:30", "", "1706711400", "31 Jan 2024 14:30"]
    assert times(cells) == [MOMENT, MOMENT, None, MOMENT, MOMENT]
    assert times([cells[0], cells[0], cells[1]]) == [MOMENT] * 3
    assert times([int(MOMENT) * 1_000, int(MOMENT), 0]) == [MOMENT, MOMENT, 0]
    assert times([date(2024, 1, 31), 20240131]) == [seconds(2024, 1, 31)] * 2


def test_day_and_month_are_never_guessed():
    assert "date_order=" in refusal(times, ["01/02/2024"], skip_bad_rows=True)
    assert times(["01/02/2024"], date_order="dmy") == [seconds(2024, 2, 1)]
    assert times(["01/02/2024"], date_order="mdy") == [seconds(2024, 1, 2)]


def test_one_late_date_settles_the_order_for_its_column():
    cells = ["01/02/2024 10:00"] * 1_000 + ["01/02/2024 11:00", "13/02/2024 10:00"]
    assert times(cells)[0] == seconds(2024, 2, 1, 10)
    assert "one way" in refusal(times, ["13/02/2024", "02/13/2024"])


@pytest.mark.parametrize(
    "cell", ["now", "today", "2024-01", "2024-02-30", "2024-01-31 25:00", "0001-01-01", "soon"]
)
def test_what_is_no_time_is_a_bad_row(cell):
    assert 'position 1, column "time"' in refusal(times, ["2024-01-31", cell])


def test_a_spreadsheets_day_numbers_take_an_option(saved):
    path = saved("user;item;date\na;X;45322,5\n")
    assert "time_unit=" in refusal(ratings, path)
    assert ratings(path, time_unit="excel")[0][3] == seconds(2024, 1, 31, 12)


FORMATS = ["%Y-%m-%dT%H:%M:%S", "%d.%m.%Y %H:%M:%S", "%b %d, %Y %I:%M:%S %p", None]
# Around both changes of the clocks in Paris, and anywhere else.
MOMENTS = st.one_of(
    st.datetimes(datetime(2024, 3, 31, 1), datetime(2024, 3, 31, 4)),
    st.datetimes(datetime(2024, 10, 27, 1), datetime(2024, 10, 27, 4)),
    st.datetimes(datetime(1950, 1, 1), datetime(2037, 1, 1)),
).map(lambda moment: moment.replace(microsecond=0, fold=0))


@given(
    st.lists(MOMENTS, min_size=1), st.sampled_from(FORMATS), st.sampled_from([None, "Europe/Paris"])
)
def test_written_times_come_back(moments, form, zone):
    cells = [moment.strftime(form) if form else moment for moment in moments]
    assert times(cells, date_order="dmy", timezone=zone) == [
        moment.replace(tzinfo=ZoneInfo(zone) if zone else UTC).timestamp() for moment in moments
    ]


def test_a_time_that_names_its_zone_keeps_it():
    cells = ["2024-01-31 15:30", "2024-01-31 14:30Z"]
    assert times(cells, timezone="Europe/Paris") == [MOMENT, MOMENT]
