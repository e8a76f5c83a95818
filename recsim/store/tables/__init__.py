"""The reads and writes of each of recsim's tables."""
