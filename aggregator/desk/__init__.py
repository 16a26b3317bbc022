"""A whole desk from one settings file: reading it, setting it up on the page, and checking it."""
