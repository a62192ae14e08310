"""A worker process. Its parent has imported this module, so it starts without paying for imports."""

import gc
import os
from importlib import import_module

from benchmarks.chaos import outside, sabotage
from benchmarks.chaos.app import APPS
from perdure.messages import Frozen

LATE_IMPORTS = (
    "perdure.engine.process",
    "perdure.engine.worker",
    "psycopg",
    "sqlalchemy.dialects.postgresql.psycopg",
    "sqlalchemy.dialects.sqlite",
)


def host(version, env, broken):
    os.environ.update(env)
    with outside.path(f"worker-{os.getpid()}.log").open("w") as output:
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
    sabotage.apply(broken)
    APPS[version].host()


def _build_schemas(model):
    model.model_rebuild(raise_errors=False)
    for subclass in model.__subclasses__():
        _build_schemas(subclass)


for name in LATE_IMPORTS:
    import_module(name)
_build_schemas(Frozen)
gc.freeze()
