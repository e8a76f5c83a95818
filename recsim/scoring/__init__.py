"""Adding up the terms of ranking sources, and drawing the best items."""
