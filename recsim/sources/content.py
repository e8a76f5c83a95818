"""Like the item neighbourhood, but by titles and attributes."""

from recsim.runtime.progress import stage
from recsim.similarity.records.attributes import described_columns
from recsim.similarity.records.index import RecordIndex, index_of
from recsim.sources.items import ItemNeighbours
from recsim.sources.protocol import Content, Core, Part, Training


class ContentNeighbours(ItemNeighbours):
    def __init__(self, content: Content, core: Core) -> None:
        super().__init__(content, core)
        # For the items that come after the build. Release 0.1.0 stored none.
        self.index = RecordIndex(content) if "postings" in content else None


def fit(data: Training) -> Content | None:
    from recsim.similarity.records.content import neighbours_among  # Serving needs no SciPy.

    if not (data.config.content and (columns := data.columns)):
        return None
    size = len(data.core.items)
    if (products := data.fitted.get("listing", {}).get("products")) is not None:
        places = products.copy()  # A product is described by its first variant.
        places[products != range(size)] = -1
        columns = {name: cells.moved(places, size) for name, cells in columns.items()}
    with stage("content neighbours"):
        described = described_columns(columns, data.config.content).values()
        neighbours = neighbours_among(described, size, data.config.content.k, data.workers)
        return {"neighbours": neighbours} | index_of(columns, described)


PART = Part(
    "content", fit, ContentNeighbours, "content neighbours. Add items with titles or attributes"
)
