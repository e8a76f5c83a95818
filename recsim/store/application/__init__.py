"""The application's own tables, read where they are. Nothing here writes."""
