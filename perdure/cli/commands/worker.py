"""`perdure worker`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from perdure.cli.invocation import load_app

if TYPE_CHECKING:
    pass


def worker() -> None:
    load_app().host()
