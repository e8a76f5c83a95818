import json
import shlex
import sys
from typing import NamedTuple

import pytest

from recsim.cli import main


class Run(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs a command line in an empty folder. Any error but a clean exit fails the test."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("RECSIM_DB", raising=False)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["recsim", *shlex.split(line)])
        with pytest.raises(SystemExit) as ending:
            main()
        return Run(ending.value.code, *capsys.readouterr())

    return run
