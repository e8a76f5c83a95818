"""Like the item neighbourhood, but by titles and attributes."""

from recsim.runtime.progress import stage
from recsim.similarity.records.content import content_neighbours
from recsim.sources.items import ItemNeighbours
from recsim.sources.protocol import Content, Part, Training


def fit(data: Training) -> Content | None:
    if not (data.config.content and data.columns):
        return None
    with stage("content neighbours"):
        return {"neighbours": content_neighbours(data.columns, data.config.content, data.workers)}


PART = Part(
    "content", fit, ItemNeighbours, "content neighbours. Add items with titles or attributes"
)
