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
        "run": "Start a run and follow it.",
        "reply": "Answer a run's question.",
        "signal": "Send a run a typed signal.",
        "attach": "Follow a run.",
        "chat": "Hold a conversation that remembers.",
    },
    "Decide approvals": {
        "approvals": "The calls that wait for approval.",
        "approve": "Let a call run, perhaps with other arguments.",
        "reject": "Refuse a call.",
    },
    "Inspect runs": {
        "show": "A run's state, writes and cost.",
        "list": "Runs, newest first.",
        "cost": "What models have cost, by agent, user or metadata.",
        "checkpoints": "The points that a run can go back to.",
        "graph": "Draw an agent in Mermaid.",
        "audit": "What moderation decided.",
    },
    "Control runs": {
        "cancel": "Stop a run and undo its writes.",
        "undo": "Take back the writes of finished runs.",
        "resume": "Let a paused run try again.",
        "resolve": "Settle a write of unknown outcome.",
        "rollback": "Undo the writes after a checkpoint, and go on from there.",
        "fork": "Start a new run from a checkpoint.",
        "replay": "Rehearse today's code on finished runs, and compare.",
        "schedule": "Run an agent on a timetable.",
    },
    "Host": {
        "worker": "Host the app's agents.",
        "server": "Start, stop or check the embedded Temporal.",
        "serve": "Offer the agents over HTTP.",
        "mcp": "Offer the agents over MCP.",
        "acp": "Offer an agent to an editor, over ACP.",
    },
    "Set up and maintain": {
        "new": "Write a new app into a folder.",
        "doctor": "Check the setup.",
        "ingest": "Add documents for agents to search.",
        "prune": "Remove old runs from the store.",
        "forget": "Erase a user's content from the store.",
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
        for rank, (name, summary) in enumerate(commands.items()):
            function = "list_" if name == "list" else name
            cli.command(f"perdure.cli.commands.{name}:{function}", help=summary, group=group, sort_key=rank)
    return cli


def _version() -> str:
    from importlib.metadata import version

    return version("perdure")
