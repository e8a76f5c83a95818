"""What the readers give, as plain values."""

from datetime import UTC, datetime

import pandas as pd
import pytest

from recsim import InputError
from recsim.files import ReadOptions, read_events, read_items, read_ratings, read_searches


def seconds(*moment):
    return datetime(*moment, tzinfo=UTC).timestamp()


def records(reader):
    """A dict a row, with None for what is missing and times in seconds."""

    def plain(name, cell):
        if name == "time":
            return None if cell == pd.NaT.value else cell / 10**6
        return None if cell != cell else cell

    return [
        {name: plain(name, cell) for name, cell in row.items()}
        for batch in reader
        for row in batch.astype(object).to_dict("records")
    ]


def ratings(source, **options):
    return [tuple(row.values()) for row in records(read_ratings(source, ReadOptions(**options)))]


def events(source, *names, **options):
    """A tuple a row, of these columns."""
    rows = records(read_events(source, ReadOptions(**options)))
    return [tuple(row[name] for name in names or ("user", "item", "type")) for row in rows]


def items(source, **options):
    """A dict a row, with None for the cells that only other rows have."""
    rows = records(read_items(source, ReadOptions(**options)))
    gaps = dict.fromkeys(name for row in rows for name in row["cells"])
    return [{"item": row["item"]} | gaps | row["cells"] for row in rows]


def searches(source, **options):
    return records(read_searches(source, ReadOptions(**options)))


def refusal(read, source, **options):
    with pytest.raises(InputError) as caught:
        read(source, **options)
    return str(caught.value)
