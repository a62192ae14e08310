"""The coding agent's tools. Whoever runs the worker chooses their reach, and no request can widen it."""

import os

from perdure import Files, Shell, Workspace

# Functions, so that the variables are read after `.env` has been loaded.
workspace = Workspace(lambda ctx: os.getenv("CODING_WORKSPACE") or "workspace")
files = Files(workspace)
shell = Shell(workspace, approval=lambda: os.getenv("CODING_BRAVE", "").lower() not in ("1", "true", "yes"))
