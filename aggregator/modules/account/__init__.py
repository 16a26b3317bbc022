"""The account module: its state, its section, its risk and what needs attention in it."""
