"""What activities run on: a worker's shared state, its threads, and one step's unit of work."""
