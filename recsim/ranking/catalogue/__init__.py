"""The catalogue as it is now: a build's, with the changes since."""
