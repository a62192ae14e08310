"""A demand that a person approve a tool call before it runs."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta

from perdure.agents.functions import Function
from perdure.errors import DefinitionError

ROLE_LIMIT = 200  # characters
LONGEST = timedelta(days=100 * 365)


@dataclass(frozen=True, kw_only=True)
class Approval:
    """
    Args:
        when: Takes the `ctx` and arguments that it names, and says if this call needs the approval.
        by: The role that decides. The run's own user then never does. Without it, the run's user decides.
        editable: The parameters that the approver may change.
        escalate: After how long which further role may decide too.
        reason: Why the call is held. Whoever decides is shown it.
    """

    when: Callable[..., bool] | None = None
    by: str | None = None
    editable: Sequence[str] = ()
    escalate: tuple[timedelta | float, str] | None = None
    reason: str = ""

    def __post_init__(self) -> None:
        if self.when is not None and Function(self.when).is_async:
            raise DefinitionError("An approval's condition must be a plain function, not an async one.")
        if self.by is not None and not _is_role(self.by):
            raise DefinitionError(
                f'Approval(by=) takes the name of one role, such as "staff", not {self.by!r}.'
            )
        if isinstance(self.editable, str) or not isinstance(self.editable, Iterable):
            raise DefinitionError('Approval(editable=) takes a list of parameter names, such as ["amount"].')
        object.__setattr__(self, "editable", tuple(self.editable))
        if self.escalate is None:
            return
        if self.by is None:
            raise DefinitionError("Approval(escalate=) needs by=, the role that is asked first.")
        match self.escalate:
            case [timedelta() | int() | float() as after, role] if _is_role(role):
                delay = after.total_seconds() if isinstance(after, timedelta) else after
                if 0 < delay < LONGEST.total_seconds():
                    return
        raise DefinitionError(
            'Approval(escalate=) takes a time above zero and a role, such as (timedelta(days=2), "manager").'
        )

    @property
    def escalates_to(self) -> str | None:
        return self.escalate[1] if self.escalate else None

    @property
    def escalates_after(self) -> timedelta | None:
        after = self.escalate[0] if self.escalate else None
        return timedelta(seconds=after) if isinstance(after, int | float) else after


def merged(approvals: Iterable[Approval]) -> list[Approval]:
    """Demands on the same people become one, which allows only the edits that all of them allow.

    The user's comes first, so that staff do not spend time on a call that the user refuses.
    """
    groups: dict[tuple[str | None, str | None], list[Approval]] = {}
    for approval in sorted(approvals, key=lambda approval: approval.by is not None):
        groups.setdefault((approval.by, approval.escalates_to), []).append(approval)
    return [
        replace(
            max(group, key=lambda approval: approval.escalates_after or timedelta()),
            editable=[name for name in group[0].editable if all(name in each.editable for each in group)],
            reason=" ".join(dict.fromkeys(each.reason for each in group if each.reason)),
        )
        for group in groups.values()
    ]


def _is_role(role: object) -> bool:
    return (
        isinstance(role, str) and 0 < len(role) <= ROLE_LIMIT and role.isprintable() and role == role.strip()
    )
