"""Load at start-up, or begin to compile, whatever a request could need."""

import numpy as np

from recsim.build.attributes import Condition
from recsim.build.contents import BuildContents
from recsim.data.times import NO_TIME
from recsim.ranking.exclusions import Exclusions
from recsim.ranking.rules import Rules
from recsim.ranking.view import BuildView
from recsim.runtime.jit.dispatcher import compiling_in_background
from recsim.scoring.chosen import scores_of


@compiling_in_background()
def warm_up(parts: BuildContents) -> None:
    view = BuildView(parts, Exclusions())
    history = view.history_of([("", None, NO_TIME)])
    for method, source in parts.sources().items():
        terms = source.terms(history)
        terms.parts_of(0)
        Rules(view, 1).make_list([([terms], method)], history.items)
        scores_of(view.buffer(), [terms], history.items, np.empty(0, np.int32))
    for name, attribute in list(parts.attributes.items())[:1]:
        attribute.matches(Condition(name, ((),)))
    if predictor := parts.built.get("ratings"):
        predictor.predict(history.user, history.items, history.values, np.full(1, -1, np.int32))
    for part in (parts.built | {"repeats": parts.repeats}).values():
        if hasattr(part, "warm_up"):
            part.warm_up()
