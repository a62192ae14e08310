"""Ways to answer "what next?"."""
