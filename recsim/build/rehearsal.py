"""On a first run, another core compiles the later stages while the build compiles the earlier."""

import numpy as np

from recsim.arrays.csr import Csr
from recsim.config import Config
from recsim.data.activity import POSITIVE, RATED, Activity
from recsim.runtime.compiled import read_only
from recsim.runtime.jit.dispatcher import compile_ahead
from recsim.runtime.shards import Shards
from recsim.runtime.workers import Workers
from recsim.scoring.buffer import ScoreBuffer
from recsim.sources.blend.features import describe


def start_rehearsal(config: Config, workers: Workers) -> None:
    if config.items.learns and workers.threads > 1 and workers.dask is None:
        compile_ahead(rehearse, unless_compiled=describe)


def rehearse() -> None:
    """What those stages do, on a history of two items."""
    from scipy.sparse import csr_array

    from recsim.neighbourhood.search import neighbours
    from recsim.sources.blend.cases import Cases
    from recsim.sources.blend.examples import examples_of
    from recsim.sources.blend.scorer import Blend, blend_of, respond
    from recsim.sources.blend.traits import tally
    from recsim.sources.blend.weights import priors

    items, kinds = np.arange(2, dtype=np.int32), np.full(2, RATED, np.uint8)
    activity = Activity(np.array([0, 2]), items, kinds, items.astype(np.uint32)).locked()
    graph, counted = Csr.identity(2), tally(Shards.whole(activity), 2, POSITIVE, ordered=True)
    content = blend_of(priors(1, ordered=True)[0], graph, counted, POSITIVE, 2, Workers(1))
    cases = Cases(activity, activity, np.zeros(1, np.uint64), np.ones(1, bool)).take(items[:1])
    examples_of(cases, Blend(content), graph, counted, POSITIVE, items)
    respond(np.zeros((len(content["first"]), 1), np.float32), content["first"], content["second"])
    neighbours(csr_array(np.full((2, 2), 0.3)))  # As rating prediction compares items.
    terms, eligible = Blend(content).terms(activity), read_only(np.ones(2, bool))
    ScoreBuffer(2).best([terms], eligible, activity.items, 1, fallback=True)
