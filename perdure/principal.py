"""The authority with which a run was started, or a client acts."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from perdure.messages import Frozen


class Principal(Frozen):
    """Runs store this, so fields may only be added."""

    operator: bool = False
    roles: tuple[str, ...] = ()
    over_http: bool = False

    def may_use(self, roles: Collection[str] | None) -> bool:
        """Whether it may use something that is for holders of any of these roles. None means everyone."""
        return roles is None or self.operator or any(role in self.roles for role in roles)

    def limited_to(self, other: Principal) -> Principal:
        """The authority that both have."""
        if self.operator or other.operator:
            return self if other.operator else other
        shared = tuple(role for role in self.roles if role in other.roles)
        return Principal(roles=shared, over_http=self.over_http or other.over_http)


OPERATOR = Principal(operator=True)

_current: ContextVar[Principal] = ContextVar("principal", default=OPERATOR)


def current_principal(roles: Collection[str] | None = None) -> Principal:
    """A holder of `roles` if they are given, or else the caller of this HTTP request, or else an operator."""
    if roles is None:
        return _current.get()
    held = (roles,) if isinstance(roles, str) else tuple(roles)
    return Principal(roles=held, over_http=_current.get().over_http)


@contextmanager
def acting_as(principal: Principal) -> Iterator[None]:
    """Within this, `Client` acts with no more authority than the principal, whichever code calls it."""
    token = _current.set(principal)
    try:
        yield
    finally:
        _current.reset(token)
