"""What users declare: agents, nodes and tools."""
