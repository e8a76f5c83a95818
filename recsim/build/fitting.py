"""From ratings, items and searches to a build's parts."""

from dataclasses import replace

from recsim.build.archive import StoredSection
from recsim.build.contents import PARTS, BuildContents, core_section
from recsim.build.population import Population, more_items
from recsim.build.preparing import training_of
from recsim.build.rehearsal import start_rehearsal
from recsim.config import Config
from recsim.data.catalogue import Catalogue
from recsim.data.events import EventLog
from recsim.data.future import believable
from recsim.data.ratings import Ratings
from recsim.data.searches import SearchLog
from recsim.data.times import NO_TIME
from recsim.runtime.progress import log
from recsim.runtime.workers import Workers
from recsim.sources.protocol import Training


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
    workers = workers or Workers(config.threads)
    start_rehearsal(config, workers)
    everyone = Population.of(*usable(ratings, events, config), more_items(catalogue, searches))
    return training_of(everyone, config, catalogue, searches, blocked, workers)


def fit_parts(data: Training) -> BuildContents:
    return BuildContents(fit_sections(data))


def fit_sections(data: Training) -> list[StoredSection]:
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
    return [core_section(core, data.config.given(), data.notes), *sections]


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
