"""Print pip constraints that pin each dependency to its stated lower bound."""

import re
import sys
import tomllib
from itertools import chain
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
for requirement in chain(project["dependencies"], *project["optional-dependencies"].values()):
    if bound := re.fullmatch(r"([\w-]+)(?:\[.*\])?>=(.+)", requirement):
        sys.stdout.write(f"{bound[1]}=={bound[2]}\n")
