"""A caller's own items in the order of a history's scores."""

from collections.abc import Mapping
from itertools import compress
from operator import itemgetter

import numpy as np

from recsim.data.histories import History
from recsim.data.ids import Id, fingerprint, keys_of
from recsim.data.scored import Scored
from recsim.data.vocabulary import UNKNOWN
from recsim.ranking.arguments import conditions_of
from recsim.ranking.catalogue.terms import terms_for
from recsim.ranking.rules import Boost, Ids, Rules, Where
from recsim.ranking.view import BuildView, scored
from recsim.scoring.chosen import scores_of
from recsim.scoring.terms import NOTHING_AGAIN


def reranked(
    view: BuildView,
    given: Mapping[str, Id],
    history: History,
    method: str,
    include_seen: bool | None,
    *,
    deny: Ids,
    where: Where,
    boost: Boost,
    pin: Ids,
) -> list[Scored]:
    """`given` has the ids by key. Each variant gets its product's score."""
    denied = None if deny is None else keys_of(deny, "deny")
    rules, whole = Rules(view, 0, deny=denied, where=where, boost=boost, pin=pin), history.whole()
    terms = terms_for(view, method, history).listed()
    if include_seen is not None and not include_seen:
        terms[0] = terms[0]._replace(again=NOTHING_AGAIN)
    skip = whole.disliked_items() if include_seen else whole.items
    positions = list(map(view.own_position, given))
    known = np.array(positions, np.int32)
    if UNKNOWN in positions:
        known = known[known != UNKNOWN]
    buffer = view.buffer()
    scores, origins = scores_of(buffer, terms, skip, view.products_of(known))
    view.release(buffer)
    if rules.boosts is not None:
        scores *= rules.boosts[known]
    sources = map((method, "given", "again").__getitem__, origins.tolist())
    entries = list(scored(map(view.item_id, known.tolist()), scores, sources))
    are_open = rules.eligible.take(known).tolist()
    if len(known) < len(given):
        for place, (key, at) in enumerate(zip(given, positions, strict=True)):
            if at == UNKNOWN:
                entries.insert(place, Scored(given[key], 0.0, "given"))
                are_open.insert(place, _is_open(view, key, denied, where))
    pinned = []
    for at in rules.pins.tolist():
        if at in positions:
            are_open[positions.index(at)] = False
            pinned.append(Scored(view.item_id(at), 0.0, "pinned"))
    # Sorting keeps the order of equal scores.
    return pinned + sorted(compress(entries, are_open), key=itemgetter(1), reverse=True)


def _is_open(view: BuildView, key: str, denied: list[str] | None, where: Where) -> bool:
    """Whether an unknown id passes the filters, and is neither hidden nor erased."""
    exclusions, erased = view.exclusions, view.exclusions.erased_items
    if key in exclusions.hidden or key in (denied or ()):
        return False
    # It has no attributes to meet a condition with.
    passes = not where or all(condition.is_negated for condition in conditions_of(where))
    return passes and not (erased and fingerprint(key) in erased)
