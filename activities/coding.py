"""The coding agent's tools. Whoever runs the worker chooses their reach, and no request can widen it."""

import os
from pathlib import Path

from perdure import Context, Files, Shell, Workspace
from perdure.toolkits import editor_folder


def folder(ctx: Context) -> str | Path:
    chosen = os.getenv("CODING_WORKSPACE")
    return editor_folder(ctx, within=chosen) or chosen or "workspace"


# Functions, so that the variables are read after `.env` has been loaded.
workspace = Workspace(folder)
files = Files(workspace)
shell = Shell(workspace, approval=lambda: os.getenv("CODING_BRAVE", "").lower() not in ("1", "true", "yes"))
