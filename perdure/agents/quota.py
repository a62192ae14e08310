"""A limit on what one user's calls of a write tool may add up to, across runs."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from datetime import timedelta
from decimal import Decimal
from typing import Any

from perdure.errors import DefinitionError, ToolError

NAME_LIMIT = 200


@dataclass(frozen=True)
class Quota:
    """
    Args:
        limit: The most that a user's calls may add up to.
        of: The parameter to add up, or with a JSON schema a field such as `body.amount`.
            Without it, each call counts as one.
        per: How long a call counts. A plain number is seconds.
        name: Tools whose quotas have one name draw on one sum. By default it is the tool's name.
    """

    limit: int | float | Decimal
    _: KW_ONLY
    of: str | None = None
    per: timedelta | float
    name: str | None = None

    def __post_init__(self) -> None:
        if (limit := as_number(self.limit)) is None or limit < 0:
            raise DefinitionError(f"A quota's limit is a number that is not negative, unlike {self.limit!r}.")
        name = self.name
        if name is not None and not (
            isinstance(name, str) and 0 < len(name) <= NAME_LIMIT and name.isprintable()
        ):
            raise DefinitionError(f"A quota's name has 1 to {NAME_LIMIT} printable characters.")

    def amount(self, arguments: Mapping[str, Any]) -> Decimal:
        """What a call counts as. A negative amount makes no room, and one that is no number is refused."""
        amount = Decimal(1) if self.of is None else as_number(_at(self.of, arguments))
        if amount is None:
            raise ToolError(f"Not run: this tool has a quota, so {self.of} must be a finite number.")
        return max(amount, Decimal())


def _at(path: str, value: object) -> object:
    if not isinstance(value, Mapping):
        return None
    name, _, rest = path.partition(".")
    return _at(rest, value.get(name)) if rest else value.get(name)


def as_number(value: object) -> Decimal | None:
    with suppress(ArithmeticError, ValueError):
        if isinstance(value, int | float | Decimal | str) and (number := Decimal(str(value))).is_finite():
            return number
    return None
