"""How slow work tells a waiting user what it is doing."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Takes what is being done, the bytes done and the bytes in all (0 if unknown). Called from any thread."""


def silent(what: str, done: int, total: int) -> None:
    pass
