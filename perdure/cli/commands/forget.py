"""`perdure forget`."""

from perdure.cli import connection, screen


async def forget(*, user: str) -> None:
    """
    Args:
        user: Whose runs, sessions and memories to erase.
    """
    erased = await (await connection.connect()).forget(user)
    screen.say(f"Erased {screen.count(erased, 'run')} of {user}, and all else that the store had of them.")
    if erased:
        screen.aside("Temporal keeps its histories, with their short previews, until its retention ends.")
