"""Runs of every kind under faults, judged from outside Perdure. Run `python -m benchmarks.chaos --help`."""
