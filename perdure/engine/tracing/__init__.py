"""One trace for each run, and metrics. Activities report them and workflows never do, so replay adds none."""
