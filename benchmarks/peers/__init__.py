"""Perdure beside bare Temporal and other agent frameworks. Run `python -m benchmarks.peers --help`."""
