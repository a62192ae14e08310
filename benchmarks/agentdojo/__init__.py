"""AgentDojo's prompt injections against a scripted worst-case model. See docs/concepts/guard.md."""
