"""The nightly rebuild: read, build, check, publish."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from recsim.config import Config, ConfigSource, load_config
from recsim.data.vocabulary import UNKNOWN, Vocabulary
from recsim.errors import BuildRefusedError
from recsim.model import archive
from recsim.model.fitting import build_model
from recsim.model.parts import Parts
from recsim.runtime.progress import Progress, log, stage, watching
from recsim.runtime.workers import Workers
from recsim.store.builds import Build
from recsim.store.configured import snapshot_for
from recsim.store.loading import clear_cache
from recsim.store.store import Store

_WATCHED_COUNTS = {"ratings": "ratings", "covered_items": "items with a neighbour"}
# Where NaN means "none".
_MAY_HOLD_NAN = ("histories.values", "attributes.")


def rebuild(
    store: Store, config: ConfigSource = None, force: bool = False, *, dask: Any = None
) -> Build:
    """Build from the store's data and publish, in one step that readers never see half of.

    A build that fails the check is refused unless `force` is set. `dask` is a client or the
    address of a scheduler.
    """
    config = load_config(config)
    with store.rebuild_lock():
        try:
            return _build_and_publish(store, config, force, Workers(config.threads, dask))
        finally:
            store.prune_builds(config.job.keep_builds, config.job.keep_days)


def purge(store: Store, config: ConfigSource = None) -> Build | None:
    """Take erased users out of the stored builds now: rebuild, and drop every older build.

    The settings default to the live build's. Returns None where there is no build to replace.
    """
    live = store.live_state().build
    build = None
    if live is not None:
        build = rebuild(store, live.info["settings"] if config is None else config, force=True)
        clear_cache(store, keep=build)
    store.drop_builds_before(store.revision() if build is None else build.revision)
    return build


def _build_and_publish(store: Store, config: Config, force: bool, workers: Workers) -> Build:
    seconds: dict[str, float] = {}

    def record(progress: Progress) -> None:
        if progress.seconds is not None:
            seconds[progress.stage] = round(progress.seconds, 3)

    with watching(record):
        parts, revision = _build(store, config, workers)
    from_application = bool(config.store.ratings) or not store.has_own_ratings
    info = _describe(parts) | {"stages": seconds, "application_ratings": from_application}
    live = store.live_state().build
    if problems := " ".join(_problems(parts, info, live.info if live else None, config)):
        if not force:
            raise BuildRefusedError(
                f"{problems} Nothing was published. If this is intended, use force=True or --force."
            )
        log.warning("Publishing by force. %s", problems)
    with stage("publishing"):
        build = store.publish(
            archive.pack(parts), format=archive.FORMAT, revision=revision, info=info
        )
    log.info("Published build %s. Feedback: %s", build.id, info["feedback_description"])
    return build


def _build(store: Store, config: Config, workers: Workers) -> tuple[Parts, int]:
    with stage("reading"):
        read = snapshot_for(store, config)
    model = build_model(read.ratings, config, read.catalogue, read.searches, read.blocked, workers)
    return replace(model.parts, items_by_number=_by_number(store, model.parts.items)), read.revision


def _by_number(store: Store, items: Vocabulary) -> np.ndarray:
    keys, numbers = store.item_numbers()
    positions = np.full(numbers.max(initial=0) + 2, UNKNOWN, np.int32)
    positions[numbers] = items.positions(keys)
    return positions


def _describe(parts: Parts) -> dict[str, Any]:
    counts = {
        "ratings": len(parts.histories.items),
        "users": len(parts.users),
        "items": len(parts.items),
        "covered_items": int(np.count_nonzero(np.diff(parts.item_graphs.scoring.indptr))),
    }
    return {
        "counts": counts,
        "parts": parts.built(),
        "ranking": parts.item_graphs.description,
        "feedback": parts.feedback.kind,
        "feedback_description": parts.feedback.describe(),
        "searches": parts.related and parts.related.summary,
        "settings": parts.settings,
        "notes": parts.notes,
    }


def _problems(
    parts: Parts, new: dict[str, Any], live: dict[str, Any] | None, config: Config
) -> Iterator[str]:
    has_content = parts.content is not None and len(parts.content.indices)
    if not (new["counts"]["ratings"] or parts.related or has_content):
        yield "The build is empty: there are no ratings or searches. Import some first."
    for name, array in archive.arrays_in(parts):
        checked = array.dtype.kind == "f" and array.size and not name.startswith(_MAY_HOLD_NAN)
        if checked and not np.isfinite([array.min(), array.max()]).all():
            yield f"The build holds non-finite values in {name}. Look for extreme ratings."
    if live is None:
        return
    for count, what in _WATCHED_COUNTS.items():
        before, now = live["counts"][count], new["counts"][count]
        if now < (1 - config.job.max_loss) * before:
            yield f"The build has {now:,} {what}, and the live one has {before:,}."
    inferred = config.feedback == "auto" and live["counts"]["ratings"] and new["counts"]["ratings"]
    if inferred and new["feedback"] != live["feedback"]:
        yield (
            f"The feedback now looks like {new['feedback']}, and was {live['feedback']} in the "
            "live build. `feedback` in the config settles which it is."
        )
