"""Activities: where user code runs and the store is touched."""
