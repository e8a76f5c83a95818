"""Gathering the report's sections, and writing the page."""

import os
from datetime import UTC, datetime
from importlib.resources import files
from pathlib import Path
from typing import Any

from recsim.config import load_config
from recsim.data.activity import UNTIMED
from recsim.errors import ConfigError, DamagedBuildError, InputError, NotBuiltError
from recsim.evaluation.report import concerns
from recsim.evaluation.report.examples import ExamplePages
from recsim.evaluation.report.survey import LIST_LENGTH, Survey
from recsim.evaluation.report.words import percent, words_for
from recsim.evaluation.result import Evaluation
from recsim.evaluation.run import evaluate
from recsim.metrics.lift import Lift
from recsim.ranking.view import BuildView
from recsim.runtime.extras import require
from recsim.runtime.files import replacing
from recsim.store.build_cache import load_build
from recsim.store.store import Store, storage_of
from recsim.store.tables.builds import Build
from recsim.store.tables.exclusions import live_state
from recsim.store.tables.experiments import Experiment


def write_report(store: Store, path: str | os.PathLike[str], *, accuracy: bool = True) -> Path:
    """Write a page on the live build, which needs no other file and no network.

    Measuring accuracy takes about as long as a rebuild; `accuracy=False` leaves it out.

    >>> with recsim.Store("sqlite:///shop.db") as store:
    ...     _ = store.migrate(), store.add_ratings(ratings), recsim.rebuild(store)
    ...     recsim.write_report(store, "report.html").name
    'report.html'
    """
    storage_of(store)
    jinja2 = require("jinja2", "report")
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(number="{:,.0f}".format, percent=percent)
    template = environment.from_string((files(__package__) / "page.html").read_text("utf-8"))
    # Opened first, so that a wrong path fails before the work.
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8") as file:
        file.write(template.render(_sections(store, accuracy)))
    return Path(path)


def _sections(store: Store, accuracy: bool) -> dict[str, Any]:
    database, now = storage_of(store).database, datetime.now(UTC)
    state = database.read(live_state)
    if (build := state.build) is None:
        raise NotBuiltError("There is no build to report on. Run `recsim rebuild` first.")
    parts, _ = load_build(database, build)
    survey = Survey(BuildView(parts, state.exclusions))
    result, why_not = _accuracy(store, build) if accuracy else (None, "")
    words = words_for(parts, "events" in build.info["counts"], result.goal if result else None)
    examples, change = ExamplePages(survey, store, words), _change(store, build, survey)
    reach = survey.reach()

    worries = list(concerns.about_build(build, now, words))
    if reach:
        commonest = examples.title(parts.items.key(reach.commonest))
        worries += concerns.about_lists(reach, commonest, words)
    if change:
        worries += concerns.about_change(build, change["build"], change["steadiness"], words)
    newest = int(parts.histories.activity.seconds.max(initial=UNTIMED))
    return {
        "build": build,
        "written": now,
        "rows": concerns.rows_in(build),
        "newest": datetime.fromtimestamp(newest - 1, UTC) if newest != UNTIMED else None,
        "words": words,
        "list_length": LIST_LENGTH,
        "result": result,
        "why_not": why_not,
        "experiment": state.experiment and _experiment(store, state.experiment),
        "concerns": worries,
        "notes": concerns.shown_notes(build),
        "reach": reach,
        "change": change,
        "user_pages": examples.for_users(),
        "item_pages": examples.for_items(),
        "search_pages": examples.for_searches(),
    }


def _experiment(store: Store, experiment: Experiment) -> dict[str, Any] | None:
    try:
        table = store.experiment_results(experiment.name)
    except ConfigError, InputError:  # Its message may quote a row of the application's table.
        return None
    arms = [
        row | {"name": arm, "lift": Lift(*map(row.get, Lift._fields))}
        for arm, row in table.to_dict("index").items()
    ]
    return {"name": experiment.name, "control": arms[0], "arms": arms[1:], **table.attrs}


def _accuracy(store: Store, build: Build) -> tuple[Evaluation | None, str]:
    """The scores, or why there are none."""
    config = load_config(build.info["settings"])
    read = storage_of(store).as_configured(config.store).described()
    if any(build.info.get(name) and not source for name, source in read.items()):
        return None, (
            "The build was made from the application's own ratings or events. "
            "Call write_report with a Store that reads them."
        )
    try:
        return evaluate(store, config, n=LIST_LENGTH), ""
    except InputError as error:
        # Any other message may quote a row of the application's table, with its user.
        is_safe = str(error).startswith("Too little data")
        return None, str(error) if is_safe else "The command “recsim evaluate” says why."


def _change(store: Store, build: Build, survey: Survey) -> dict[str, Any] | None:
    namesakes = (each for each in store.builds() if each.name == build.name)
    earlier = next((each for each in namesakes if each.id < build.id), None)
    if earlier is None:
        return None
    try:
        steadiness = survey.steadiness(load_build(storage_of(store).database, earlier)[0])
    except DamagedBuildError:
        steadiness = None
    now, then = _flat(build.info["settings"]), _flat(earlier.info["settings"])
    settings = [
        (key, _shown(then, key), _shown(now, key))
        for key in sorted(now | then)
        if now.get(key) != then.get(key)
    ]
    return {
        "build": earlier,
        "rows": concerns.rows_in(earlier),
        "steadiness": steadiness,
        "settings": settings,
    }


def _shown(settings: dict[str, Any], key: str) -> Any:
    if key not in settings:
        return "default"
    # The application's SQL can name the very users and items that it leaves out.
    return "not shown" if key.startswith(("store.", "events.anonymous_users")) else settings[key]


def _flat(settings: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        if isinstance(value, dict):
            flat |= _flat(value, f"{prefix}{key}.") or {prefix + key: True}
        else:
            flat[prefix + key] = value
    return flat
