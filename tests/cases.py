"""Small inputs whose right answers are known."""

import pytest

F_BASKETS = {"u1": "AB", "u2": "ABC", "u3": "AC", "u4": "AB", "u5": "CD", "u6": "E"}
F = [(user, item) for user, items in F_BASKETS.items() for item in items]
COSINE = {"items": {"measure": "cosine"}, "users": {"measure": "cosine"}}


def ids(entries):
    return [entry.id for entry in entries]


def pairs(entries):
    return [(entry.id, pytest.approx(entry.score, abs=1e-4)) for entry in entries]
