"""From a build and a history to a list."""
