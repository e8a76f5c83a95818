"""One self-contained HTML page on the live build."""

from recsim.evaluation.report.page import write_report

__all__ = ["write_report"]
