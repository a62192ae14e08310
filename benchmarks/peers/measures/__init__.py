"""One module for each measure. Its `measure` yields a sample for each system and repeat."""
