"""Release 0.1.0 stored one tree of fields. This turns it into version 1 of each section."""

from collections.abc import Callable
from typing import Any

import numpy as np

from recsim.arrays.csr import Csr
from recsim.data.vocabulary import Vocabulary
from recsim.queries import section as queries
from recsim.sources.protocol import Content

_DISLIKE = 255


def convert(header: dict[str, Any], array_at: Callable[[Any], np.ndarray]) -> dict[str, Content]:
    def opened(node: Any) -> Any:
        match node:
            case {"dtype": str(), "start": int()}:
                return array_at(node)
            case {"kind": str(kind), "owners": {"dtype": str()}}:
                return Vocabulary(kind, *(array_at(node[name]) for name in list(node)[1:]))  # type: ignore[arg-type]
            case {"indptr": {"dtype": str()}, "indices": _}:
                return Csr(*map(array_at, list(node.values())[:3]))
            case dict():
                return {name: opened(member) for name, member in node.items()}
        return node

    old = opened(header)
    histories, graphs, recency = old["histories"], old["item_graphs"], old["item_graphs"]["recency"]
    attributes = list(old["attributes"].values())
    sections = {
        "core": {name: old[name] for name in ("users", "items", "feedback", "settings", "notes")}
        | {f"history_{name}": array for name, array in histories.items()}
        | {"recency": recency["weights"], "clock": recency["clock"]},
        "popular": old["popularity"],
        "items": {
            "neighbours": graphs["scoring"],
            "similar_factors": graphs["similar_factors"],
            "measure": graphs["description"],
        },
        "attributes": {"names": list(old["attributes"])}
        | {f"{at}.{key}": own for at, each in enumerate(attributes) for key, own in each.items()},
        "als": old["factors"],
        "content": old["content"] and {"neighbours": old["content"]},
        "item numbers": header.get("items_by_number") and {"positions": old["items_by_number"]},
    }
    if users := old["user_neighbours"]:
        liked = (histories["levels"] != _DISLIKE).view(np.uint8)
        sections["users"] = {"neighbours": users["graph"], "liked": liked} | _index(users["live"])
    if predictor := old["predictor"]:
        raters = predictor.pop("raters")
        sections["ratings"] = predictor.pop("baselines") | predictor
        if raters:
            residuals = Csr(raters["indptr"], raters["items"], raters["residuals"])
            sections["ratings"] |= {"residuals": residuals} | _index(raters["index"])
    if related := old["related"]:
        text, signals = related.pop("text"), related.pop("signals")
        sections["queries"] = queries.from_version_1(
            related.pop("traits")
            | related
            | {f"signal_{name}": value for name, value in signals.items()}
            | {f"speller_{name}": value for name, value in text["speller"].items()}
            | {f"text_{name}": value for name, value in text["lookup"].items()}
        )
    return {name: content for name, content in sections.items() if content}


def _index(old: dict[str, Any]) -> Content:
    index = old["index"]
    return {name: old[name] for name in ("settings", "item_means", "mean_length")} | {
        "users_by_item": index["columns"],
        "item_weights": index["weights"],
        "user_order": index["order"],
        "user_terms": index["terms"],
        "user_ranks": old["ranks"],
    }
