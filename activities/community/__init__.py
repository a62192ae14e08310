"""A neighbourhood community in SQL, and the tools and nodes that act on it."""
