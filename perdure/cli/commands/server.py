"""`perdure server`."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

import cyclopts

from perdure.cli import screen
from perdure.cli.invocation import Exit, command, load_settings

if TYPE_CHECKING:
    from perdure.embedded.temporal import EmbeddedTemporal, Endpoint


server = cyclopts.App(name="server")


@server.command
def start() -> None:
    """Start it in the background, unless it runs."""
    with screen.progress() as progress:
        endpoint = (temporal := _temporal()).start(progress)
    _describe(temporal, endpoint)


@server.command
def stop() -> None:
    """Stop it, and the Ollama that Perdure started unless that is in use. Runs and models are kept."""
    from perdure.embedded.ollama import EmbeddedOllama

    screen.say("Stopped Temporal." if _temporal().stop() else "This app's Temporal was not running.")
    if (ollama := EmbeddedOllama()).stop_if_unused():
        screen.say("Stopped Ollama.")
    elif ollama.status():
        screen.say("Left Ollama running, since another process is using it.")


@server.command
def status() -> Exit:
    """Say where it listens. Exits 1 if it is not running."""
    from perdure.embedded.ollama import EmbeddedOllama

    if endpoint := (temporal := _temporal()).status():
        _describe(temporal, endpoint)
    else:
        screen.say(f"The embedded Temporal is not running. Start it with: {command('server', 'start')}")
    if ollama := EmbeddedOllama().status():
        screen.say(f"Ollama is running at {ollama.url} (pid {ollama.pid}).")
    return Exit.OK if endpoint else Exit.FAILED


def _temporal() -> EmbeddedTemporal:
    from perdure.embedded.temporal import EmbeddedTemporal

    home = load_settings().home
    if os.environ.get("TEMPORAL_ADDRESS"):
        screen.aside(("TEMPORAL_ADDRESS is set, so other commands do not use the embedded server.", "yellow"))
    return EmbeddedTemporal(home)


def _describe(temporal: EmbeddedTemporal, endpoint: Endpoint) -> None:
    screen.say(f"Temporal is running at {endpoint.address} (pid {endpoint.pid}).")
    screen.table([(("Web UI:", "dim"), endpoint.ui_url), (("Log:", "dim"), str(temporal.log))])
