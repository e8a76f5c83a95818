"""Files, DataFrames and rows, read as checked batches. pandas loads when reading starts."""

from functools import partial

from recsim.files.columns.subjects import EVENTS, ITEMS, RATINGS, SEARCHES
from recsim.files.options import DataSource as DataSource
from recsim.files.options import ImportOptions as ImportOptions
from recsim.files.options import ReadOptions as ReadOptions
from recsim.files.reader import BadRow as BadRow
from recsim.files.reader import Reader

# Batches of user and item (Categoricals of keys), rating (NaN if bare) and time.
read_ratings = partial(Reader, RATINGS)
# Batches of user, item, type, order and session (Categoricals), time, quantity and price (NaN if
# absent), and title (a Categorical) if the source has one.
read_events = partial(Reader, EVENTS)
# Batches of item (keys) and cells: a dict of the title and the attributes that the row has.
read_items = partial(Reader, ITEMS)
# Batches of query, item, user and session (Categoricals), time, results and count.
read_searches = partial(Reader, SEARCHES)
