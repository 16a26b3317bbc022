"""Wire types, the store and the snapshot. Takes bytes and clock readings; has no sockets."""
