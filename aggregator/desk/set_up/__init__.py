"""What the set-up page asks of its server, under `start` alone."""
