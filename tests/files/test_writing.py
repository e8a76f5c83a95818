import csv
import io
from uuid import UUID

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recsim import FileError, InputError
from recsim.files.formats.writing import write_frames

FRAME = pd.DataFrame(
    {
        "user": [UUID(int=1), UUID(int=2)],
        "rank": [1, 2],
        "item": ["007", "NA"],
        "score": [0.1, 0.123456789],
        "title": pd.Series([None, "Crème, 2L"], dtype=object),
    }
)


@pytest.fixture(params=["csv", "csv.gz", "parquet"])
def path(request, tmp_path):
    return tmp_path / f"out.{request.param}"


def read(path):
    if path.suffix == ".parquet":
        return pd.read_parquet(path).fillna({"title": ""})
    return pd.read_csv(path, dtype={"item": str}, na_filter=False)


def csv_rows(frame, folder):
    write_frames([frame], folder / "out.csv")
    return list(csv.reader(io.StringIO((folder / "out.csv").read_bytes().decode(), newline="")))[1:]


def test_frames_come_back_as_one_table(path):
    assert write_frames(iter([FRAME[:0], FRAME[:1], FRAME[:0], FRAME[1:]]), path) == 2
    assert read(path).to_numpy().tolist() == [
        [str(UUID(int=1)), 1, "007", 0.1, ""],
        [str(UUID(int=2)), 2, "NA", 0.123456789, "Crème, 2L"],
    ]


def test_an_empty_result_has_its_header(path):
    assert write_frames([pd.DataFrame([], columns=FRAME.columns)], path) == 0
    assert list(read(path).columns) == list(FRAME.columns)


def test_integer_ids_of_any_size_stay_exact(path):
    ids = [2**53 + 1, 2**70]
    write_frames([pd.DataFrame({"item": ids, "title": "x"})], path)
    assert list(map(int, read(path)["item"])) == ids


def test_a_failure_midway_leaves_the_old_file(path):
    def frames():
        yield FRAME
        raise KeyboardInterrupt

    path.write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt):
        write_frames(frames(), path)
    assert [file.read_bytes() for file in path.parent.iterdir()] == [b"old"]


def test_an_unknown_format_or_a_missing_folder_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"\.parquet"):
        write_frames([FRAME], tmp_path / "out.xlsx")
    with pytest.raises(FileError):
        write_frames([FRAME], tmp_path / "nowhere" / "out.csv")


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1+1", "@SUM(A1)", "\t=1", "\r=1", " =1"])
def test_no_title_or_query_runs_as_a_formula(tmp_path, text):
    frame = pd.DataFrame({"item": "-1", "score": np.float32([-0.1]), "title": text, "query": text})
    assert csv_rows(frame, tmp_path) == [["-1", "-0.1", f"'{text}", f"'{text}"]]


@pytest.mark.parametrize("id_", ["=1+1", "-1+1", "+A1", "@SUM(A1)", "-cmd|'/c calc'!A0"])
def test_an_id_that_would_run_as_a_formula_is_text_in_csv_and_exact_in_parquet(tmp_path, id_):
    frame = pd.DataFrame({"user": [id_]})
    assert csv_rows(frame, tmp_path) == [[f"'{id_}"]]
    write_frames([frame], tmp_path / "out.parquet")
    assert pd.read_parquet(tmp_path / "out.parquet")["user"].tolist() == [id_]


OTHER_IDS = st.text("a0='\",;\t\r\n é").map("é{}".format) | st.sampled_from(
    ["-5", "+4420", "-3499919498720038879", "-NxQ3_kd9-aB7", " a", '"a"']
)


@given(st.lists(OTHER_IDS, min_size=1))
def test_any_other_id_stays_exact(tmp_path_factory, ids):
    frame = pd.DataFrame({"user": ids, "neighbour": ids})
    assert csv_rows(frame, tmp_path_factory.mktemp("csv")) == [[id_, id_] for id_ in ids]
