"""Synthetic titles and records."""

import numpy as np
import pandas as pd


def synthetic_titles(count: int, seed: int = 1) -> list[str]:
    """Three to ten words each, with Zipf's frequencies."""
    random = np.random.default_rng(seed)
    lengths = random.integers(3, 11, count)
    words = np.char.add("w", (random.zipf(1.2, lengths.sum()) % count).astype(str)).tolist()
    ends = lengths.cumsum()
    return [" ".join(words[start:end]) for start, end in zip(ends - lengths, ends, strict=True)]


def synthetic_records(count: int, seed: int = 1) -> pd.DataFrame:
    random = np.random.default_rng(seed)
    numbers = {f"number {n}": random.lognormal(size=count) for n in range(5)}
    names = {f"name {n}": random.integers(0, 3**n + 1, count).astype(str) for n in range(5)}
    return pd.DataFrame(numbers).join(pd.DataFrame(names, dtype=object))
