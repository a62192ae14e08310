"""What activities run on: a worker's shared state, and one step's unit of work."""
