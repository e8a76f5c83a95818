"""recsim: a recommender engine to embed in a backend."""
