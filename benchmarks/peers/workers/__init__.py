"""One worker program for each system, with its settings. The peers run in venvs of their own."""
