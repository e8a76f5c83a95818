"""What relates one query to another, and how much each kind of evidence counts."""
