import os
from pathlib import Path

import pytest
from hypothesis import settings

# No deadline: an example may be the one that compiles a kernel.
settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("RECSIM_DATA")
    if not folder:
        pytest.skip("RECSIM_DATA is not set")
    return Path(folder).resolve()
