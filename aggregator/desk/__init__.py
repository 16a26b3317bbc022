"""Keeps feeds live: watches files, polls URLs and publishes."""
