"""A chart's table of bars, and the `bars` lookup."""
