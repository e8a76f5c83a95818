"""Sparse rows, sorting and top-k keys, which every part shares."""
