"""What a build says of itself, and the check that it must pass to go live."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from recsim.build import archive
from recsim.build.contents import BuildContents
from recsim.config import Config

Info = dict[str, Any]

_WATCHED_COUNTS = {"ratings": "ratings", "covered_items": "items with a neighbour"}
_MAY_HOLD_NAN = ("core.history_values", "attributes.")  # There, it means "none".


def describe(parts: BuildContents) -> Info:
    counts = {
        "ratings": len(parts.histories.items),
        "users": len(parts.users),
        "items": len(parts.items),
        "covered_items": int(np.count_nonzero(parts.item_neighbours.neighbours.lengths())),
    }
    return {
        "counts": counts,
        "parts": parts.optional_parts(),
        "ranking": parts.item_neighbours.measure,
        "feedback": parts.feedback.kind,
        "feedback_description": parts.feedback.describe(),
        "searches": parts.related and parts.related.summary,
        "settings": parts.settings,
        "notes": parts.notes,
    }


def problems(parts: BuildContents, new: Info, live: Info | None, config: Config) -> Iterator[str]:
    has_content = "content" in parts.built and len(parts.built["content"].neighbours.indices)
    if not (new["counts"]["ratings"] or parts.related or has_content):
        yield "The build is empty: there are no ratings or searches. Import some first."
    for name, array in archive.arrays_in(parts.sections):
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
