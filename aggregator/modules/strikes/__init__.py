"""Gamma's table, and the `strikes` lookup."""
