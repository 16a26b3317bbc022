"""What a question carries to the model. Pure: no sockets, no clock."""
