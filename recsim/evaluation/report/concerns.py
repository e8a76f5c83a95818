"""What should worry the reader of a report."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from recsim.evaluation.report.survey import LIST_LENGTH, Reach, Steadiness
from recsim.evaluation.report.words import Words, percent
from recsim.store.tables.builds import Build

_STALE = timedelta(days=2)  # A nightly job has then failed at least once.
_MOST_SHARE = 0.5
_LEAST_KEPT = 0.7
_MOST_LOSS = 0.1
_ABOUT_A_USER = "The user "  # Such a note names the account.


class Concern(NamedTuple):
    heading: str
    detail: str


def about_build(build: Build, now: datetime, words: Words) -> Iterator[Concern]:
    if (age := now - build.created) > _STALE:
        yield Concern(
            f"The build is {age.days:,} days old",
            f"It knows nothing of newer {words.item}s or trends. The nightly rebuild may have "
            "stopped, or its builds may have been refused.",
        )
    if len(shown_notes(build)) < len(build.info["notes"]):
        yield Concern(
            "One account may stand for many guests",
            f"It has far more {words.rows} than any other, and may link strangers' {words.item}s. "
            "The command “recsim status” names it, and gives the setting that parts them.",
        )


def shown_notes(build: Build) -> list[str]:
    return [note for note in build.info["notes"] if not note.startswith(_ABOUT_A_USER)]


def about_lists(reach: Reach, commonest: str, words: Words) -> Iterator[Concern]:
    if not reach.is_telling:
        return
    if reach.to_top_items > _MOST_SHARE:
        yield Concern(
            f"A few {words.item}s get most of the recommendations",
            f"{percent(reach.to_top_items)} of all recommendations go to {reach.top_items:,} of "
            f"the {reach.catalogue:,} {words.item}s. The rest of the catalogue is seldom seen.",
        )
    if (share := reach.with_commonest / reach.lists) > _MOST_SHARE:
        yield Concern(
            f"One {words.item} is in {percent(share)} of the lists",
            f"It is “{commonest}”. Check that you want to promote it so widely.",
        )
    if reach.fillers > _MOST_SHARE:
        yield Concern(
            "The lists are hardly personal",
            f"{percent(reach.fillers)} of the recommendations are there only because they are "
            f"popular. The {words.rows} say too little of what goes with what.",
        )


def about_change(
    build: Build, earlier: Build, steadiness: Steadiness | None, words: Words
) -> Iterator[Concern]:
    if steadiness and steadiness.is_telling and steadiness.kept < _LEAST_KEPT:
        who = f"{words.user}s{' who did nothing in between' * steadiness.were_idle}"
        same = build.info["settings"] == earlier.info["settings"]
        yield Concern(
            "The lists have changed a lot since the last build",
            f"For {who}, {percent(1 - steadiness.kept)} of the top {LIST_LENGTH} was replaced. "
            + ("The settings are the same, so look at the data." if same else "Settings changed."),
        )
    now, before = (rows_in(own) for own in (build, earlier))
    if now < (1 - _MOST_LOSS) * before:
        yield Concern(
            "The data has shrunk since the last build",
            f"There are {now:,} {words.rows}, where there were {before:,}.",
        )


def rows_in(build: Build) -> int:
    counts = build.info["counts"]
    return int(counts.get("events", counts["ratings"]))
