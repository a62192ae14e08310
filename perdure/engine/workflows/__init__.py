"""Workflows. They hold no user code and no content, so deploying an app cannot break their replay."""
