"""Ready-made tools. Importing one toolkit loads no other."""
