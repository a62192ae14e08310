"""Perdure's own features as middleware. The protocol is in `perdure.agents.middleware`."""
