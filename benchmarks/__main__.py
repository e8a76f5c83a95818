"""`python -m benchmarks [name ...]` runs every benchmark, or those that are named."""

import subprocess
import sys

NAMES = [
    "neighbours",
    "nightly",
    "serving",
    "importing",
    "reading",
    "searches",
    "accuracy",
    "nights",
    "evaluating",
    "experiments",
    "calls",
    "catalogue",
    "shop_lists",
    "web_shop",
    "startup",
    "toolbox",
]

runs = {}
for name in sys.argv[1:] or NAMES:
    print(f"\n{name}", flush=True)
    runs[name] = subprocess.run([sys.executable, "-m", f"benchmarks.{name}"])
if failed := [name for name, run in runs.items() if run.returncode]:
    sys.exit(f"Failed: {', '.join(failed)}")
