"""How much of a conversation a model sees, and in what form."""
