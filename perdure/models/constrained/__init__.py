"""Constrained decoding, for models that cannot be relied on to write tool calls."""
