"""Strategies (graphs, functions and planners), which decide the next node, and ready-made nodes."""
