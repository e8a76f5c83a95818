"""Files, frames and rows, read into checked batches."""
