"""Closed trades as the journal keeps them, and the `trades` lookup."""
