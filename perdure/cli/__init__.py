"""The `perdure` command.

`--help` must wait for no SDK. So a command's module is loaded only when it is named, and imports the engine
only inside its functions.
"""

import asyncio
import io
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import cyclopts
from cyclopts import Group, Parameter

from perdure.cli import screen
from perdure.cli.invocation import DEFAULT_APP, Exit, Invocation, invocation
from perdure.errors import InputError, PerdureError

__all__ = ["main"]

COMMANDS = {
    "Talk to an agent": {
        "talk:run": "Start a run and follow it.",
        "talk:reply": "Answer a run's question.",
        "talk:attach": "Follow a run.",
        "talk:chat": "Hold a conversation that remembers.",
    },
    "Look": {
        "look:show": "A run's state, writes and cost.",
        "look:list_": "Runs, newest first.",
        "look:checkpoints": "The points that a run can go back to.",
        "look:graph": "Draw an agent in Mermaid.",
        "audit:audit": "What moderation decided.",
    },
    "Steer": {
        "steer:cancel": "Stop a run and undo its writes.",
        "steer:resume": "Let a paused run try again.",
        "steer:resolve": "Settle a write of unknown outcome.",
        "steer:rollback": "Undo the writes after a checkpoint, and go on from there.",
        "steer:fork": "Start a new run from a checkpoint.",
        "schedule:schedule": "Run an agent on a timetable.",
    },
    "Host": {
        "host:worker": "Host the app's agents.",
        "host:server": "Start, stop or check the embedded Temporal.",
        "serve:serve": "Offer the agents over HTTP.",
        "mcp:mcp": "Offer the agents over MCP.",
    },
    "Set up and maintain": {
        "new:new": "Write a new app into a folder.",
        "doctor:doctor": "Check the setup.",
        "ingest:ingest": "Add documents for agents to search.",
        "erase:prune": "Remove old runs from the store.",
        "erase:forget": "Erase a user's content from the store.",
    },
}


def main(arguments: Sequence[str] | None = None, *, folder: Path | None = None) -> int:
    """Run one command and give its exit code. The app is imported from `folder`, or else the current one."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    cli = _commands()

    @cli.meta.default
    def dispatch(
        *command: Annotated[str, Parameter(show=False, allow_leading_hyphen=True)],
        app: Annotated[str, Parameter(metavar="MODULE:ATTR", help="Where the app is.")] = DEFAULT_APP,
    ) -> object:
        invocation.set(Invocation(app, folder or Path()))
        return cli(command)

    try:
        return int(cli.meta(sys.argv[1:] if arguments is None else arguments) or Exit.OK)
    except cyclopts.CycloptsError as error:
        error.verbose = False
        screen.error(str(error))
        return Exit.USAGE
    except PerdureError as error:
        screen.error(str(error))
        return Exit.USAGE if type(error) is InputError else Exit.FAILED
    except (KeyboardInterrupt, asyncio.CancelledError):
        return Exit.INTERRUPTED


def _commands() -> cyclopts.App:
    cli = cyclopts.App(
        name="perdure",
        help="LLM agents on Temporal: runs survive crashes, and every write can be undone.",
        help_format="plaintext",
        version=_version,
        default_parameter=Parameter(negative=(), json_list=False, json_dict=False),
        result_action="return_value",
        exit_on_error=False,
        print_error=False,
        suppress_keyboard_interrupt=False,
    )
    for place, (title, commands) in enumerate(COMMANDS.items()):
        group = Group(title, sort_key=place)
        for rank, (path, summary) in enumerate(commands.items()):
            cli.command(f"perdure.cli.{path}", help=summary, group=group, sort_key=rank)
    return cli


def _version() -> str:
    from importlib.metadata import version

    return version("perdure")
