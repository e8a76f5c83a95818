import pytest

import recsim
from recsim.config import load_config

TOML = """
feedback = "stars"
users = false

[items]
measure = "jaccard"
k = 50

[als]
"""
MAPPING = {"feedback": "stars", "users": False, "items": {"measure": "jaccard", "k": 50}, "als": {}}


def test_a_file_a_mapping_and_a_config_mean_the_same(tmp_path):
    path = tmp_path / "recsim.toml"
    path.write_text(TOML, encoding="utf-8-sig")
    config = load_config(path)
    assert config == load_config(MAPPING) == recsim.Config(**MAPPING)
    assert (config.items.k, config.users, config.asks_for("als")) == (50, None, True)


def test_toml_that_recsim_writes_reads_back_equal(tmp_path):
    config = recsim.Config(**MAPPING)
    (tmp_path / "tuned.toml").write_text(config.to_toml())
    assert load_config(tmp_path / "tuned.toml").given() == MAPPING


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"itmes": {}}, 'unknown key "itmes". Did you mean "items"'),
        ({"items": {"shrinkag": 1}}, 'items: unknown key "shrinkag". Did you mean "shrinkage"'),
        ({"items": {"measure": "cosin"}}, "cosine"),
        ({"items": {"k": 0}}, r"items\.k = 0"),
        ({"items": {"shrinkage": float("nan")}}, r"items\.shrinkage"),
        ({"queries": {"popularity_weight": 2}}, r"queries\.popularity_weight = 2"),
        ({"feedback": "smileys"}, "thumbs"),
        ("missing.toml", r"missing\.toml"),
        (7, "give a Config"),
    ],
)
def test_a_mistake_names_its_place_and_the_fix(settings, message):
    with pytest.raises(recsim.ConfigError, match=message):
        recsim.fit([("ann", "tent")], settings)


def test_broken_toml_names_the_file_and_line(tmp_path):
    (tmp_path / "bad.toml").write_text("[items]\nk = = 3\n")
    with pytest.raises(recsim.ConfigError, match=r"bad\.toml: .*line 2"):
        load_config(tmp_path / "bad.toml")
