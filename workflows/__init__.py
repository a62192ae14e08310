"""This app's agents, one file each."""
