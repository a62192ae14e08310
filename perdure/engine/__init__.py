"""All of the code that speaks to Temporal."""
