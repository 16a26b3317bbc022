"""ZeroMQ: the server, the publisher, the clients and their keys."""
