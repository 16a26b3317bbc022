"""The desk view: a snapshot and its lookups, as the page draws them."""
