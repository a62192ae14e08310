"""The tools of MCP servers, as durable tools."""

from perdure.toolkits.mcp.toolkit import MCP

__all__ = ["MCP"]
