"""Workflows. They hold no user code and no content, so a deploy cannot break their replay."""
