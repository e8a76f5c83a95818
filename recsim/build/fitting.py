"""From ratings, items and searches to a build's parts."""

from dataclasses import replace

from recsim.build.archive import StoredSection
from recsim.build.contents import PARTS, BuildContents, core_section
from recsim.build.interactions import Ids, interactions_of, kinds_of, over_same_ids
from recsim.build.listing import by_product, clicks_by_product, listing_of
from recsim.build.oddities import oddities
from recsim.config import Config
from recsim.data.baskets import orders_of
from recsim.data.catalogue import Catalogue, Cells
from recsim.data.events import EventLog
from recsim.data.feedback import infer_feedback
from recsim.data.future import believable
from recsim.data.ratings import Ratings
from recsim.data.searches import SearchLog
from recsim.data.times import NO_TIME
from recsim.data.vocabulary import Vocabulary
from recsim.neighbourhood.moments import Clock
from recsim.neighbourhood.recency import Recency
from recsim.neighbourhood.time_evidence import EXACT_TIMES, clock_for_learning, weigh_times
from recsim.runtime.progress import log
from recsim.runtime.workers import Workers
from recsim.sources.protocol import Core, Training


def fit_build(
    ratings: Ratings,
    config: Config,
    catalogue: Catalogue | None = None,
    searches: SearchLog | None = None,
    blocked: frozenset[str] = frozenset(),
    workers: Workers | None = None,
    *,
    events: EventLog | None = None,
) -> BuildContents:
    return fit_parts(prepare(ratings, config, catalogue, searches, blocked, workers, events=events))


def prepare(
    ratings: Ratings,
    config: Config,
    catalogue: Catalogue | None = None,
    searches: SearchLog | None = None,
    blocked: frozenset[str] = frozenset(),
    workers: Workers | None = None,
    *,
    events: EventLog | None = None,
) -> Training:
    workers, learns = workers or Workers(config.threads), config.items.learns
    ratings, events = usable(ratings, events, config)
    more_items: list[Ids] = []
    if catalogue:
        more_items.append(("items", catalogue.keys, catalogue.kind))
    if searches:
        more_items.append(("searches", searches.item_keys, searches.item_kind))
    ratings, events = over_same_ids(ratings, events, more_items)
    listing = listing_of(ratings, events, catalogue, config)
    if listing.products is not None:
        ratings, events = by_product(ratings, events, listing.products)
        searches = searches and clicks_by_product(searches, ratings.items, listing.products)
    counts = ratings.counts and config.feedback == "auto"
    feedback = infer_feedback(
        ratings.values, "counts" if counts else config.feedback, config.dislike_below
    )
    ratings = replace(ratings, values=feedback.clean(ratings.values))
    kinds, users = kinds_of(ratings, events, feedback), len(ratings.users)
    clock = clock_for_learning(ratings, feedback.liked(ratings.values)) if learns else Clock()
    guests, in_order = config.events.guests(), learns or events is not None
    found = interactions_of(ratings, events, kinds, clock, guests, workers, in_order=in_order)
    notes = list(oddities(found, ratings, events, catalogue, config))
    if config.catalogue.variants_by and catalogue is None:
        notes.append("variants_by has no effect, as there is no catalogue. Add items.")
    orders = orders_of(events)
    del events
    with_guests = found.ratings(ratings, len(found.lots))
    ratings, liked = with_guests if len(found.lots) == users else found.ratings(ratings, users)

    evidence = EXACT_TIMES._replace(clock=clock)
    if config.items.measure in ("auto", "timeline") and not learns:
        evidence = weigh_times(*with_guests)
    recency = Recency.falling(config.items.resolved(timed=evidence.ordered).recency, evidence.clock)
    histories = found.histories(users, recency, workers)
    core = Core(ratings.users, ratings.items, feedback, kinds, recency, histories)
    columns = _by_position(catalogue, ratings.items)
    return Training(
        core,
        ratings,
        liked,
        with_guests,
        found.activity,
        found.lots,
        evidence,
        columns,
        searches,
        blocked,
        config,
        workers,
        notes,
        {"listing": listing._asdict()},
        orders,
    )


def fit_parts(data: Training) -> BuildContents:
    core, sections = data.core, []
    for name, part in PARTS.items():
        if (content := part.fit(data)) is not None:
            data.fitted[name] = content
            sections.append(
                StoredSection(name, part.version, content, required=not part.if_missing)
            )
    if not any(PARTS[name].reads_values for name in data.fitted):
        core = core._replace(histories=replace(core.histories, values=None))
    for note in data.notes:
        log.warning(note)
    return BuildContents([core_section(core, data.config.given(), data.notes), *sections])


def usable(
    ratings: Ratings, events: EventLog | None, config: Config
) -> tuple[Ratings, EventLog | None]:
    """With believable times, and the events in the window or without a time. None if none is."""
    ratings = replace(ratings, times=None if ratings.times is None else believable(ratings.times))
    if events and events.time is not None:
        events = replace(events, time=(times := believable(events.time)))
        if (start := config.events.window_start()) is not None:
            events = events.subset((times >= start) | (times == NO_TIME))
    return ratings, events or None


def _by_position(catalogue: Catalogue | None, items: Vocabulary) -> dict[str, Cells]:
    if catalogue is None:
        return {}
    places = items.positions(catalogue.keys)
    return {
        name: catalogue.columns[name].moved(places, len(items))
        for name in sorted(catalogue.columns)
    }
