"""Asks engines about the snapshot: stored threads, the chat page and the MCP server."""
