"""Getting and running local servers. Import the module you need: each stays quick to load."""
