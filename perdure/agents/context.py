"""What a tool or a code node knows of its run. A model can neither see nor set any of it."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, Literal, Protocol, cast

from pydantic import JsonValue
from typing_extensions import TypeVar

from perdure.agents.sizes import TooLarge, within
from perdure.agents.values import ValueType
from perdure.errors import DefinitionError

if TYPE_CHECKING:
    from perdure.agents.write_info import WriteInfo
    from perdure.events import EventKind
    from perdure.memory.compression import Compression
    from perdure.memory.history import History
    from perdure.models.base import Model
    from perdure.store import Store

T = TypeVar("T")
# With a default of Any, mypy could not choose among the overloads of `node` for a bare `Context`.
Deps_co = TypeVar("Deps_co", covariant=True, default=object)

STORAGE_LIMIT = 256_000
LABEL_LIMIT = 100
SESSION_PREFIX = "perdure.session/"


class Key(Generic[T]):
    """Names one typed value in a run's storage. With `scope="session"`, later turns of a session see it."""

    def __init__(
        self, name: str, type: type[T], default: T, *, scope: Literal["run", "session"] = "run"
    ) -> None:
        if scope not in ("run", "session"):
            raise DefinitionError(f'Key {name}: scope= is "run" or "session", not {scope!r}.')
        self.name, self.scope = name, scope
        self.stored_name = SESSION_PREFIX + name if scope == "session" else name
        self.value_type: ValueType[T] = ValueType(type, f"Key {name}")
        self.default = self.value_type.check(default)


class Services(Protocol):
    """What a `Context` reaches in its run. The engine implements it."""

    @property
    def store(self) -> Store: ...

    def history(self) -> History: ...

    def model(self, name: str | Model | None) -> Model: ...

    def writes(self) -> tuple[WriteInfo, ...]: ...

    def check_host_access(self) -> None:
        """Raise `ToolError` if this run may not use the worker's shell and files."""

    def note(self, text: str) -> None: ...

    def notice(self, text: str) -> None: ...

    def report(
        self, kind: EventKind, text: str = "", *, name: str = "", data: dict[str, JsonValue] | None = None
    ) -> None: ...


@dataclass(kw_only=True)
class Context(Generic[Deps_co]):
    """`Context[Deps]` gives `deps` its type.

    To try a tool outside a run, make one yourself: `Context(user="ada", deps=fakes, idempotency_key="k1")`.
    """

    user: str = "default"
    session: str | None = None
    run_id: str = ""
    metadata: Mapping[str, str] = field(default_factory=dict)  # from whoever started the run
    deps: Deps_co = field(default=cast(Any, None), repr=False)  # what the app's lifespan yielded
    idempotency_key: str = ""  # the same on every attempt of this step, and on no other step
    write_key: str = ""  # in an undo: the idempotency key of the write that it takes back
    attempt: int = 1
    is_rehearsal: bool = False  # also in a replay; code that changes something itself should then not
    storage: dict[str, JsonValue] = field(default_factory=dict, repr=False)
    label: str | None = field(default=None, repr=False)
    compression: Compression | None = field(default=None, repr=False)
    engine: Services | None = field(default=None, repr=False)

    @property
    def services(self) -> Services:
        if self.engine is None:
            raise RuntimeError("This Context was made outside a run, so it has no history, models or store.")
        return self.engine

    @property
    def history(self) -> History:
        """The conversation so far."""
        return self.services.history()

    @property
    def writes(self) -> tuple[WriteInfo, ...]:
        """The run's journal, oldest first, without the write that is being made. This reads the store."""
        return self.engine.writes() if self.engine else ()

    def model(self, name: str | Model | None = None) -> Model:
        """A model (by default the agent's) whose cost is charged to this run."""
        return self.services.model(name)

    def note(self, text: str) -> None:
        """Add a line to the run's events, which its followers get while this step is still running."""
        if self.engine:
            self.engine.note(text)

    def get(self, key: Key[T]) -> T:
        return key.value_type.load(self.storage.get(key.stored_name, key.default))

    def set(self, key: Key[T], value: T) -> None:
        """Keep a value for later steps. It counts once this step succeeds, and rolls back with the run."""
        try:
            storage = self.storage | {key.stored_name: key.value_type.check(within(STORAGE_LIMIT, value))}
        except TooLarge as error:
            raise ValueError(f"The run's storage cannot take this value for {key.name}: {error}.") from None
        if len(json.dumps(storage)) > STORAGE_LIMIT:
            raise ValueError(f"Setting {key.name} takes the run's storage past {STORAGE_LIMIT:,} bytes.")
        self.storage = storage

    def checkpoint(self, label: str) -> None:
        """Label the checkpoint that follows this step."""
        if not 0 < len(label) <= LABEL_LIMIT or not label.isprintable():
            raise ValueError(f"A checkpoint's label has 1 to {LABEL_LIMIT} printable characters.")
        self.label = label

    def compress(self, method: Compression) -> None:
        """Compress the conversation when this code node returns."""
        self.compression = method
