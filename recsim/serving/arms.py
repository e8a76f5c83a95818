"""The builds that a running experiment compares, loaded beside the Recommender's own."""

import time
from collections.abc import Callable

from recsim.serving.background import BackgroundCall
from recsim.serving.watcher import OWN_LOAD_SECONDS
from recsim.store.connections import changes, forking
from recsim.store.tables.builds import POPULAR
from recsim.store.tables.experiments import Experiment

_RETRY_SECONDS = 5


class Arms[Answerer]:
    def __init__(self, own: str, load: Callable[[str], Answerer], *, threaded: bool) -> None:
        self._own, self._load, self._threaded = own, load, threaded
        self._ready: tuple[int | None, dict[str, Answerer]] = None, {}
        self.reset()
        forking.reset_in_children.add(self)

    def reset(self) -> None:
        self._loading: tuple[int, BackgroundCall[dict[str, Answerer]]] | None = None
        self.problem: str | None = None

    def loaded(self) -> list[Answerer]:
        return list(self._ready[1].values())

    def of(self, experiment: Experiment | None, patience: float) -> dict[str, Answerer] | None:
        """By name. None until all are loaded, so that no arm starts before another.

        `patience` is in seconds from when the loading began.
        """
        if experiment is None:
            self._ready, self._loading, self.problem = (None, {}), None, None
            return None
        if (ready := self._ready)[0] == experiment.id:
            return ready[1]
        loading = self._loading
        if not loading or loading[0] != experiment.id or _is_due_again(loading[1]):
            call = BackgroundCall(self._load_all, experiment, here=not self._threaded)
            self._loading = loading = experiment.id, call
        if changes.made_live(experiment.token) and not self.problem:
            patience = max(patience, OWN_LOAD_SECONDS)
        if not (call := loading[1]).wait(call.started + patience - time.monotonic()):
            return None
        if call.error:
            self.problem = f'The experiment "{experiment.name}" can\'t begin. {call.error}'
            return None
        self._ready, self.problem = (experiment.id, call.result()), None
        return call.result()

    def _load_all(self, experiment: Experiment) -> dict[str, Answerer]:
        others = (name for name in experiment.arms if name not in (self._own, POPULAR))
        return {name: self._load(name) for name in others}


def _is_due_again[Answerer](call: BackgroundCall[dict[str, Answerer]]) -> bool:
    return bool(call.error) and time.monotonic() > call.started + _RETRY_SECONDS
