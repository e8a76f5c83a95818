"""Small query logs, and builds of them."""

import pandas as pd

from recsim.build.archive import StoredSection, locked
from recsim.config.queries import QuerySettings
from recsim.data.vocabulary import Vocabulary
from recsim.files.collect import collect_searches
from recsim.queries.fitting import fit_related
from recsim.queries.section import read
from recsim.runtime.workers import Workers

START = 1_700_000_000
DAY = 86_400


def searched(query, item=None, users=3, **columns):
    """One search each by users who search for nothing else."""
    return [
        {"query": query, "item": item, "user": f"{query}/{item}/{user}", **columns}
        for user in range(users)
    ]


def visited(*queries, users=3, gap=60, **columns):
    """Users who search for these in turn."""
    return [
        {"query": query, "user": f"{queries[:3]}/{user}", "time": START + gap * step, **columns}
        for user in range(users)
        for step, query in enumerate(queries)
    ]


def section(rows, titles=None, blocked=(), threads=1, **settings):
    log = collect_searches(pd.DataFrame(rows))
    items, _ = Vocabulary.of(list({*log.item_keys, *(titles or ())}))
    by_position = titles and list(map(titles.get, items.keys()))
    settings = QuerySettings(**settings)
    content = fit_related(log, items, by_position, settings, frozenset(blocked), Workers(threads))
    return locked([StoredSection("queries", 1, content)])


def build(*arguments, **options):
    return read(section(*arguments, **options)[0].content)


def ids(related, query, n=10, **options):
    return [entry.id for entry in related.related(query, n, **options)]
