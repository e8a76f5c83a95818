"""Similarity between rows of mixed columns, such as a catalogue's."""
