"""The Agent Client Protocol, version 1, by which an editor talks to an agent."""
