"""Perdure: LLM agents on Temporal."""
