import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recsim.config import load_config
from recsim.errors import InputError
from recsim.evaluation import protocols
from recsim.evaluation.inputs import read_inputs, read_test
from recsim.evaluation.protocols import given_split, split_data
from tests.evaluation.samples import shopping, tastes

DAY = 86_400
START = 1_700_000_000
SHOP = shopping()


def data(ratings=None, events=None, config=None):
    return read_inputs(ratings, events, None, load_config(config)).data


def frame(log):
    columns = {
        "user": np.array([*log.users.keys(), None])[log.user],
        "item": np.array(log.items.keys(), object)[log.item],
        "type": np.array([*log.types, "rating"], object)[log.type],
        "time": log.time // 10**6,
    }
    return pd.DataFrame(columns)


def pairs(rows):
    return set(zip(rows.user, rows.item, strict=True))


def sides(split):
    """The training rows, and those to predict."""
    return frame(split.train.log), frame(split.test.take(split.targets))


def timed(rows, columns=("user", "item", "time")):
    table = pd.DataFrame(rows, columns=list(columns))
    return table.assign(time=START + DAY * table.time)


@pytest.mark.parametrize(("length", "held"), [(4, 0), (5, 1), (14, 2), (25, 5), (90, 5)])
def test_newest_takes_a_fifth_and_five_at_most(length, held):
    split = split_data(data(timed([("a", f"i{at}", -at) for at in range(length)])), "newest")
    train, targets = sides(split)
    assert pairs(targets) == {("a", f"i{at}") for at in range(held)}
    assert len(train) == length - held


def test_equal_times_are_held_out_by_lot_not_by_id():
    ratings = timed([(f"u{user}", f"i{item}", 0) for user in range(500) for item in range(5)])
    counts = np.bincount(split_data(data(ratings), "newest").test.item)
    assert len(counts) == 5
    assert counts.min() > 70


def test_newest_events_take_the_whole_order_and_all_that_follows():
    train, targets = sides(split_data(data(events=SHOP), "newest"))
    firsts = targets.groupby("user").time.min()
    is_later = SHOP.time >= SHOP.user.map(firsts)
    assert len(firsts) > 200
    assert len(train) == (~is_later).sum()
    assert pairs(targets) == pairs(SHOP[is_later & (SHOP.type == "purchase")])


@pytest.mark.parametrize("how", ["time", "order", "session"])
def test_a_date_parts_every_training_row_from_every_target(how):
    split = split_data(data(tastes(), SHOP), how)
    train, targets = sides(split)
    assert train.time.max() < split.date // 10**6 <= targets.time.min()


def test_time_split_holds_out_a_fifth():
    assert len(split_data(data(tastes()), "time").test) == pytest.approx(len(tastes()) / 5, abs=1)


@pytest.mark.parametrize("events", [SHOP, SHOP.drop(columns="order")])
def test_order_split_predicts_each_known_customers_first_order(events):
    newcomer = events[events.time == events.time.max()].assign(user="new")
    split = split_data(data(events=pd.concat([events, newcomer])), "order")
    date = split.date // 10**6
    later = SHOP[(SHOP.time >= date) & (SHOP.type == "purchase")]
    later = later[later.user.isin(SHOP.user[SHOP.time < date])]
    first = later[later.time == later.groupby("user").time.transform("min")]
    assert len(first) < len(later)
    assert pairs(sides(split)[1]) == pairs(first)


def test_the_order_of_a_shared_guest_account_is_no_customers():
    events = SHOP.assign(user=SHOP.user.where(SHOP.user > "u100", "guest"))
    split = split_data(data(events=events, config={"events": {"anonymous_users": ["guest"]}}))
    assert split.name == "order"
    assert sides(split)[1].user.str.startswith("u").all()


def steps_of(split):
    rows = frame(split.test).item.tolist()
    spans = zip(*split.steps, split.targets, strict=True)
    return sorted(("".join(rows[first:end]), rows[target]) for first, end, target in spans)


def sessions(*last, column="session"):
    """Four old sessions, and then these rows of item and minute."""
    old = [(f"s{at}", "Z", START + DAY * at) for at in range(4)]
    new = [("new", item, START + DAY * 9 + 60 * minute) for item, minute in last]
    return pd.DataFrame(old + new, columns=[column, "item", "time"])


@pytest.mark.parametrize(
    ("events", "steps"),
    [
        (sessions(("C", 3), ("A", 1), ("B", 2)), [("A", "B"), ("AB", "C")]),
        (sessions(("A", 1), ("B", 2), ("C", 2)), [("A", "B"), ("A", "C")]),
        (sessions(("B", 1), ("A", 2), ("B", 3)).drop(columns="time"), [("B", "A"), ("BA", "B")]),
        (sessions(("A", 1), ("B", 1), column="order"), [("A", "B")]),
        (sessions(("A", 1), ("B", 30), column="user"), [("A", "B")]),
        (sessions(("A", 1), ("B", 32), column="user"), []),
    ],
    ids=["by time", "one moment", "no times", "a basket", "no sessions", "a pause"],
)
def test_each_step_of_a_session_follows_those_before_it(events, steps):
    assert steps_of(split_data(data(events=events), "session")) == steps


def test_an_endless_session_and_a_huge_log_are_scored_in_part(monkeypatch):
    bot = sessions(*(("A", minute) for minute in range(5_000)))
    assert len(split_data(data(events=bot), "session").targets) == 199
    whole = len(split_data(data(events=SHOP), "session").targets)
    monkeypatch.setattr(protocols, "_MOST_STEPS", whole // 2)
    assert 0.35 < len(split_data(data(events=SHOP), "session").targets) / whole < 0.65


@pytest.mark.parametrize("how", ["newest", "random"])
@pytest.mark.parametrize("side", ["ratings", "events"])
def test_seed_decides_the_split_whatever_the_order_of_rows(how, side):
    rows = tastes().assign(time=START) if side == "ratings" else SHOP.drop(columns="order")
    first, shuffled, other = (
        pairs(sides(split_data(data(**{side: own}), how, seed))[1])
        for own, seed in [(rows, 1), (rows.sample(frac=1, random_state=0), 1), (rows, 2)]
    )
    assert first == shuffled
    assert (first == other) == ((how, side) == ("newest", "events"))  # Orders stay whole.


VIEWS = SHOP[SHOP.type == "view"].drop(columns="order")


@pytest.mark.parametrize(
    ("ratings", "events", "name"),
    [
        (tastes(), None, "newest"),
        (tastes().drop(columns="time"), None, "random"),
        (tastes(each=3), None, "random"),
        (pd.concat([tastes(each=3), tastes()[:12]]), None, "random"),
        (None, SHOP, "order"),
        (tastes(), SHOP, "order"),
        (None, SHOP[(SHOP.type == "purchase") & (SHOP.user < "u040")], "order"),
        (None, SHOP.drop(columns="time"), "random"),
        (None, SHOP.drop(columns="user"), "session"),
        (None, SHOP[SHOP.type == "purchase"][["order", "item"]], "session"),
        (None, VIEWS, "time"),
        (None, VIEWS.assign(time=START + np.arange(len(VIEWS))), "newest"),
    ],
)
def test_auto_picks_the_protocol_that_fits(ratings, events, name):
    assert split_data(data(ratings, events)).name == name


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ("time", r'needs times.*split="random"'),
        ("order", "needs events= with purchases"),
        ("session", "needs events= with sessions"),
        ("randm", 'Did you mean "random"'),
    ],
)
def test_wrong_splits_say_what_to_do(how, message):
    with pytest.raises(InputError, match=message):
        split_data(data(tastes().drop(columns="time")), how)


def split_by(test, ratings=None, events=None):
    return given_split(source := data(ratings, events), read_test(test, source))


def test_given_ratings_leave_the_training_rows_whatever_the_type_of_their_ids():
    split = split_by([("1", "8"), ("3", "9"), ("new", "7")], [(1, 7), (1, 8), (2, 7), (3, 9)])
    assert pairs(sides(split)[0]) == {("1", "7"), ("2", "7")}


def test_given_events_take_away_only_their_pairs_future():
    columns = "user", "item", "type", "time"
    past = [("a", "X", "purchase", 1), ("a", "X", "view", 4), ("a", "Y", "view", 9)]
    future = [("a", "X", "purchase", 5), ("a", "X", "refund", 8)]
    split = split_by(timed(future[:1], columns), events=timed(past + future, columns))
    assert sides(split)[0].time.tolist() == timed(past, columns).time.tolist()


def test_given_order_lines_without_times_leave_by_their_order():
    lines = pd.DataFrame({"user": "a", "item": "X", "order": ["A-1", "A-2"]})
    assert len(split_by(lines[1:], events=lines).train) == 1


def test_given_sessions_leave_the_training_rows():
    events = sessions(("A", 1), ("B", 2))
    split = split_by(events[4:], events=events)
    assert (len(split.train), steps_of(split)) == (4, [("A", "B")])


@pytest.mark.parametrize("how", ["newest", "time", "random"])
@pytest.mark.parametrize("lead", [-60, 0, 60])
def test_a_held_out_rating_takes_its_events_along_and_the_reverse(how, lead):
    ratings = tastes()
    events = ratings.drop(columns="rating").assign(time=ratings.time - lead)
    train, targets = sides(split_data(data(ratings, events), how))
    assert not pairs(targets[targets.type == "rating"]) & pairs(train)
    both = train.merge(targets, on=["user", "item"], suffixes=("", "_of_target"))
    assert (both.time < both.time_of_target).all()
    assert len(pairs(targets)) > 100


@given(
    st.dictionaries(st.tuples(st.integers(0, 12), st.integers(0, 12)), st.booleans(), min_size=1),
    st.sampled_from(["ratings", "events"]),
)
def test_training_side_bears_no_trace_of_the_held_out(is_kept, side):
    entries = sorted(is_kept)
    source = data(**{side: pd.DataFrame(entries, columns=["user", "item"])})
    log = source.subset(np.array([is_kept[entry] for entry in entries])).log
    kept = [entry for entry in entries if is_kept[entry]]
    users, items = (sorted({entry[at] for entry in kept}) for at in (0, 1))
    assert (log.users.ids(), log.items.ids()) == (users, items)
    assert pairs(frame(log)) == {(str(user), str(item)) for user, item in kept}
