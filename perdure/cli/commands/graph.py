"""`perdure graph`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from perdure.cli import arguments, screen
from perdure.cli.invocation import load_app
from perdure.errors import InputError

if TYPE_CHECKING:
    pass


def graph(agent: str | None = None, /) -> None:
    """
    Args:
        agent: One of the app's agents. It can be left out if there is only one.
    """
    from perdure.strategies.mermaid import mermaid

    names = list(load_app().agents)
    if agent is None and len(names) != 1:
        raise InputError(f"Name an agent to draw. This app has: {', '.join(names) or 'none'}.")
    screen.say_document(mermaid(arguments.agent_named(agent or names[0]).strategy))
