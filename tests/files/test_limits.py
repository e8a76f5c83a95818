"""Small files that could cost without end give their result, or a quick LimitError."""

import gzip
import io
import json
import subprocess
import sys
import zipfile

import pytest

from tests.files.test_files import TABLE, workbook, zipped

SECONDS, MEGABYTES = 20, 1_000
# The address space that threads reserve says little, so a watcher caps the memory in use.
READ = f"""
import os, sys, threading, time, psutil, recsim

def watch():
    while psutil.Process().memory_info().rss < {MEGABYTES} * 2**20:
        time.sleep(0.02)
    os._exit(9)

threading.Thread(target=watch, daemon=True).start()
import recsim.files
try:
    print(sum(map(len, getattr(recsim.files, sys.argv[1])(sys.argv[2]))), "rows")
except recsim.InputError as error:
    print(type(error).__name__, error)
"""


def packed(opening, repeated, megabytes=1_000):
    """gzip reads members that follow each other as one."""
    return gzip.compress(opening) + gzip.compress(repeated * (10**7 // len(repeated))) * (
        megabytes // 10
    )


def edited_sheet(old, new):
    with zipfile.ZipFile(io.BytesIO(workbook(A=TABLE))) as book:
        members = {name: book.read(name) for name in book.namelist()}
    return zipped({name: part.replace(old, new) for name, part in members.items()})


def more_rows(cells, count):
    rows = b"".join(b'<row r="%d">%b</row>' % (at, cells.replace(b"#", b"%d" % at)) for at in count)
    return edited_sheet(b"</sheetData>", rows + b"</sheetData>")


PAIR = b'<c r="A#"><v>1</v></c><c r="B#"><v>2</v></c>'
WIDE = ",".join(["user", "item", *(f"c{at}" for at in range(16_000))])
FILES = {
    "a cell in a far row": (
        lambda: more_rows(PAIR, [2_000_000_000]),
        "3 rows",
    ),
    "empty cells in the last column": (
        lambda: more_rows(PAIR + b'<c r="XFD#" s="0"/>', range(4, 20_004)),
        "20002 rows",
    ),
    "a workbook of padding": (
        lambda: edited_sheet(b"</sheetData>", b" " * 50_000_000 + b"</sheetData>"),
        "LimitError",
    ),
    "100,000 columns": (
        lambda: b"user,item" + b",c" * 99_998 + b"\n" + (b"1" + b",1" * 99_999 + b"\n") * 30,
        "LimitError",
    ),
    "empty lines below many columns": (
        lambda: f"{WIDE}\na,b{',x' * 16_000}".encode() + b"\n" * 20_000_000,
        "1 rows",
    ),
    "endless empty lines": (lambda: packed(b"user,item\na,b\n", b"\n"), "LimitError"),
    "endless lines of spaces": (lambda: packed(b"user,item\na,b\n", b" \n"), "LimitError"),
    "nothing but empty lines": (lambda: packed(b"", b"\n"), "LimitError"),
    "endless empty JSON lines": (lambda: packed(b'{"user":1,"item":2}\n', b" \n"), "LimitError"),
    "a huge array": (lambda: packed(b"[", b'{"user":1,"item":2},' + b" " * 200), "LimitError"),
    "an endless element": (lambda: b'[{"user":[' + b"0," * 10**7, "LimitError"),
    "an endless JSON line": (lambda: packed(b'{"user":"', b"a"), "LimitError"),
    "many long JSON lines": (
        lambda: packed(b"", b'{"user":1,"item":2,"x":[' + b"[]," * 10**6 + b"0]}\n"),
        "LimitError",
    ),
    "a JSON line of 100,000 keys": (
        lambda: json.dumps({"user": 1, "item": 2} | dict.fromkeys(map(str, range(10**5)))).encode(),
        "LimitError",
    ),
}


def outcome(read, path):
    command = [sys.executable, "-c", READ, read, path]
    return subprocess.run(
        command, stdout=subprocess.PIPE, text=True, timeout=SECONDS, check=True
    ).stdout


@pytest.mark.parametrize("name", FILES)
@pytest.mark.slow
def test_a_small_file_costs_little(saved, name):
    content, expected = FILES[name]
    assert outcome("read_ratings", saved(content())).startswith(expected)


@pytest.mark.slow
def test_an_events_fields_are_not_repeated_without_end(saved):
    event = dict.fromkeys(map(str, range(10_000))) | {"user": 1, "items": [1] * 100_000}
    assert outcome("read_events", saved(json.dumps(event))).startswith("LimitError")
