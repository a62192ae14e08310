"""The command that puts documents into long-term memory."""

from functools import partial
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from perdure.cli import screen
from perdure.cli.invocation import load_app
from perdure.errors import InputError

SHOWN = 5


async def ingest(
    path: Annotated[Path | None, Parameter(help="A folder of documents, or one file.")] = None,
    /,
    *,
    user: str | None = None,
    shared: bool = False,
    embeddings: str | None = None,
    reembed: bool = False,
    withdraw: bool = False,
) -> None:
    """Make long-term memory match a folder. Run it again after files are added, changed or removed.

    Args:
        user: Who may recall the documents. By default, the user "default".
        shared: Let every user recall them.
        embeddings: The model, if the app's code names one; by default PERDURE_EMBEDDINGS.
        reembed: Convert all that is stored to that model.
        withdraw: Drop what is stored of the folder, which may have been moved or deleted.
    """
    from perdure.engine.client.starting import checked
    from perdure.toolkits import recall

    if path is None and (withdraw or not reembed):
        raise InputError("Name a folder or a file.")
    if shared and user is not None:
        raise InputError("Documents are either --shared or one --user's.")
    owner = recall.EVERYONE if shared else checked("user", "default" if user is None else user)
    store, memory = load_app().store, recall.Recall(embeddings)
    if reembed:
        screen.say(f"Embedded {screen.count(await recall.reembed(memory, store), 'passage')} again.")
    if path is None:
        return
    whom = owner or "all users"
    if withdraw:
        if not (removed := await recall.withdraw(store, path, owner)):
            raise InputError(
                f"Nothing of {path} is stored for {whom}. Give the --user or --shared that it had."
            )
        screen.say(f"Withdrew {screen.count(removed, 'passage')} for {whom}.")
        return
    with screen.progress(unit="files") as report:
        done = await recall.ingest(memory, store, path, owner, partial(report, "Ingesting"))
    screen.say(
        f"{screen.count(done.files, 'file')} for {whom}: ",
        f"{screen.count(done.added, 'passage')} added, ",
        f"{done.unchanged:,} unchanged, {done.removed:,} removed.",
    )
    for file, reason in done.unreadable.items():
        screen.aside((f"Skipped {file}: {reason}", "yellow"))
    if others := [file.name for file in done.skipped if file not in done.unreadable]:
        names = ", ".join(others[:SHOWN]) + (", ..." if others[SHOWN:] else "")
        screen.aside(
            (f"Skipped {screen.count(len(others), 'file')}, empty or of another kind: {names}", "yellow")
        )
