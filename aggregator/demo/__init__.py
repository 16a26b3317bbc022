"""The whole system on simulated data, and on ports of its own."""
