"""The agents' tools, and the systems that they act on."""
