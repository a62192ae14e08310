"""Standard agent protocols. Each is a thin layer on `Client`."""
