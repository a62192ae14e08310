"""One adapter for each provider's API, and what the adapters share."""
