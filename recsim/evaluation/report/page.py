"""Gathering the report's sections, and writing the page."""

import os
from datetime import UTC, datetime
from importlib.resources import files
from pathlib import Path
from typing import Any

from recsim.config import load_config
from recsim.errors import DamagedBuildError, InputError, NotBuiltError
from recsim.evaluation.report import charts, figures, samples
from recsim.evaluation.report.figures import Survey
from recsim.evaluation.run import evaluate
from recsim.model import Model
from recsim.ranking.view import BuildView
from recsim.runtime.extras import require
from recsim.runtime.files import replacing
from recsim.store.build_cache import load_build
from recsim.store.store import Store, storage_of
from recsim.store.tables.builds import Build
from recsim.store.tables.exclusions import live_state


def write_report(store: Store, path: str | os.PathLike[str], *, accuracy: bool = True) -> Path:
    """Write a page on the live build, which needs no other file and no network.

    Measuring accuracy takes about as long as a rebuild; `accuracy=False` leaves it out.
    """
    storage_of(store)
    jinja2 = require("jinja2", "report")
    require("matplotlib", "report")
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(number="{:,.0f}".format, percent=_percent)
    template = environment.from_string((files(__package__) / "page.html").read_text("utf-8"))
    # Opened first, so that a wrong path fails before the work.
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8") as file:
        file.write(template.render(_sections(store, accuracy)))
    return Path(path)


def _sections(store: Store, accuracy: bool) -> dict[str, Any]:
    database = storage_of(store).database
    state = database.read(live_state)
    if (build := state.build) is None:
        raise NotBuiltError("There is no build to report on. Run `recsim rebuild` first.")
    survey = Survey(BuildView(load_build(database, build)[0], state.exclusions))
    return {
        "build": build,
        "written": datetime.now(UTC),
        "list_length": figures.LIST_LENGTH,
        "hidden": len(survey.shown) - len(survey.by_popularity),
        "accuracy": _accuracy(store, build) if accuracy else None,
        "usage": _usage(survey),
        "change": _change(store, build, survey),
        "neighbours": samples.neighbour_examples(survey, store),
        "searches": samples.search_examples(survey),
        "heatmap": samples.heatmap(survey, store),
    }


def _accuracy(store: Store, build: Build) -> dict[str, Any]:
    config = load_config(build.info["settings"])
    read = storage_of(store).as_configured(config.store).described()
    if any(build.info.get(name) and not source for name, source in read.items()):
        return {
            "problem": "The build was made from the application's own ratings or events. "
            "Call write_report with a Store that reads them."
        }
    try:
        result = evaluate(store, config)
    except InputError as error:
        return {"problem": str(error)}
    return {"problem": None, "result": result, "chart": charts.accuracy_chart(result)}


def _usage(survey: Survey) -> dict[str, Any] | None:
    if not (survey.likes.any() and len(survey.users)):
        return None
    tail, coverage = figures.long_tail(survey), figures.coverage(survey)
    return {
        "tail": tail,
        "tail_chart": charts.long_tail_chart(tail),
        "coverage": coverage,
        "coverage_chart": charts.coverage_chart(coverage),
    }


def _change(store: Store, build: Build, survey: Survey) -> dict[str, Any] | None:
    earlier = next((each for each in store.builds() if each.id < build.id), None)
    if earlier is None:
        return None
    try:
        parts, _ = load_build(storage_of(store).database, earlier)
    except DamagedBuildError as error:
        return {"build": earlier, "problem": str(error)}
    drift = figures.drift(survey, Model(parts, survey.model.exclusions()))
    now, then = _flat(build.info["settings"]), _flat(earlier.info["settings"])
    settings = [
        (key, _shown(then, key), _shown(now, key))
        for key in sorted(now | then)
        if now.get(key) != then.get(key)
    ]
    return {"build": earlier, "problem": None, "drift": drift, "settings": settings}


def _shown(settings: dict[str, Any], key: str) -> Any:
    if key not in settings:
        return "default"
    # The application's SQL can name the very users and items that it leaves out.
    return "not shown" if key.startswith("store.") else settings[key]


def _flat(settings: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        if isinstance(value, dict):
            flat |= _flat(value, f"{prefix}{key}.") or {prefix + key: True}
        else:
            flat[prefix + key] = value
    return flat


def _percent(share: float) -> str:
    """Never rounded to all or nothing."""
    return "<1%" if 0 < share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}"
