"""recsim beside its peers, in one run with equal threads: `python -m benchmarks [NAME ...]`."""
