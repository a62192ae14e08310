"""A demand that a person approve a tool call before it runs."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Approval:
    """
    Args:
        when: Takes the `ctx` and arguments that it names, and says if this call needs the approval.
        reason: Why the call is held. Whoever decides is shown it.
    """

    when: Callable[..., bool] | None = None
    reason: str = ""
