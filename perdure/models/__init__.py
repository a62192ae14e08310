"""Language models: one file for each provider, and models that wrap models."""
