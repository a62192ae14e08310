"""`perdure forget`."""

from perdure.cli import connection, screen


async def forget(*, user: str) -> None:
    """
    Args:
        user: Whose runs, sessions, memories and schedules to erase.
    """
    erased = await (await connection.connect()).forget(user)
    screen.say(f"Erased {screen.count(erased, 'run')} of {user}, and all else that the store had of them.")
    if erased:
        screen.aside("Temporal deletes their histories in the background, which can take a few minutes.")
