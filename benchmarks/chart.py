"""Draws docs/performance.png from the rows of docs/performance.md whose ratio is in bold."""

import re
from pathlib import Path

from matplotlib.figure import Figure

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
ROW = re.compile(r"^\| ([^|]+) \|.*\| \*\*([\d.]+)x\*\* \|", re.MULTILINE)

names, ratios = zip(*ROW.findall(PAGE.read_text()), strict=True)
figure = Figure(figsize=(8, 0.3 * len(names) + 1), layout="constrained")
axes = figure.subplots()
bars = axes.barh(
    [name.replace("`", "") for name in names], list(map(float, ratios)), color="#2a6f97"
)
axes.bar_label(bars, [f"{ratio}x" for ratio in ratios], padding=3)
axes.set(xscale="log", xlim=(1, 20), xlabel="times as fast as the peer (log scale)")
axes.set_xticks([1, 2, 5, 10, 20], ["1", "2", "5", "10", "20"])
axes.invert_yaxis()
axes.spines[["top", "right"]].set_visible(False)
figure.savefig(PAGE.with_suffix(".png"), dpi=100, metadata={"Software": None})
