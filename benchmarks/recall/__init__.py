"""The speed of the search index, and the quality of search."""
