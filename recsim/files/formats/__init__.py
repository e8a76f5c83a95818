"""Each format, split into chunks of raw cells."""
