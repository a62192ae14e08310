"""One pass over a function strategy."""

import contextvars
import weakref
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from pydantic import ValidationError

from perdure.agents.arguments import BadArguments
from perdure.agents.basic_nodes import ToolNode
from perdure.agents.nodes import Node
from perdure.agents.strategy import Done, Visit
from perdure.agents.strategy_store import StrategyStore
from perdure.agents.values import unwrap
from perdure.errors import CodeMismatch, DefinitionError, Fail
from perdure.strategies.stateful import dump, load
from perdure.strategies.steps import StepRequest, Steps

In = TypeVar("In")
Out = TypeVar("Out")

Body = Callable[[Steps, In], Coroutine[Any, Any, Out]]

CLEANUPS = 100  # steps that `finally` blocks may ask for while a pass is closed


class Rerun:
    """Drives the function by hand: there is no event loop."""

    def __init__(self, name: str, function: Body[Any, Any], input: Any, store: StrategyStore) -> None:
        self._name = name
        self._notes: list[str] = []  # made since the last step ended
        self._coroutine = function(Steps(store.ctx.user, store.ctx.session, self._notes), input)
        self._now: StepRequest | Done | Fail = Done(None)
        # A pass may go on in another activity's thread, and must still see what the function has set.
        self._context = contextvars.copy_context()
        self.close = weakref.finalize(self, self._context.run, _close, self._coroutine)
        self.steps = 0  # that have ended
        self.size = len(str(input))  # of what the function was given, and so of what it may be holding

    @property
    def node(self) -> Node[Any, Any]:
        assert isinstance(self._now, StepRequest)
        return self._now.node

    def resume(self, ending: dict[str, Any] | None) -> None:
        """Give the function its step's ending, and let it run until it asks for another or ends."""
        self._notes.clear()
        if ending is not None:
            self.steps += 1
            self.size += len(str(ending))
        try:
            if ending is None:
                awaited = self._context.run(self._coroutine.send, None)
            elif "failure" in ending:
                awaited = self._context.run(self._coroutine.throw, Fail(ending["failure"]))
            else:
                output = load(self.node.output, ending["output"], f"output of {self.node.name}")
                awaited = self._context.run(self._coroutine.send, output)
        except StopIteration as stop:
            self._now = Done(stop.value)
        except Fail as failure:
            self._now = failure
        except RuntimeError as error:
            if "event loop" not in str(error):  # asyncio has no type for it
                raise
            raise self._not_a_step() from error
        else:
            if not isinstance(awaited, StepRequest):
                raise self._not_a_step()
            self._now = awaited

    def expect(self, name: str, input: Any) -> None:
        """Check that the function asks for the step that it took before."""
        match self._now:
            case StepRequest(node, given) if node.name == name and _same(node, given, input):
                return
            case StepRequest(node):
                now = "gives it another input" if node.name == name else f"asks for {node.name}"
            case _:
                now = "ends before it"
        raise CodeMismatch(
            f"{self._name} took another path when it was run again: its step {self.steps + 1} was {name}, "
            f"and now it {now}. Restore the code and resume, or roll back to before that step. "
            "The clock, chance and I/O belong in a @node."
        )

    def decision(self, position: str, store: StrategyStore) -> Visit | Done:
        for note in self._notes:
            store.ctx.note(note)
        if isinstance(self._now, Fail):
            raise self._now
        if isinstance(self._now, Done):
            return self._now
        node = self._now.node
        input = dump(node.input, self._now.input, f"input of {node.name}")
        # From the dump, since a `finally` block may yet change the object.
        return Visit(node, node.input.load(input), store.write({"node": node.name, "input": input}, position))

    def _not_a_step(self) -> DefinitionError:
        return DefinitionError(
            f"{self._name} awaited something that is not a step. Move I/O into a @node, wait with "
            "steps.sleep, and run nodes together with parallel(...) or each(...)."
        )


def _close(coroutine: Coroutine[Any, Any, Any]) -> None:
    # Not coroutine.close(), which objects to a `finally` block that awaits a step.
    for _ in range(CLEANUPS):
        try:
            coroutine.throw(GeneratorExit())
        except (GeneratorExit, Exception):
            return


def _same(node: Node[Any, Any], given: Any, recorded: Any) -> bool:
    """As today's types, so that a set's order or a new field with a default makes no difference."""
    try:
        value = node.input.validate(given)
        now = node.input.dump(value)
        # An earlier release recorded plain JSON, without a subclass's fields.
        plain = node.input.adapter.dump_python(value, mode="json", round_trip=True, warnings=False)
        forms = [now] if unwrap(recorded).keys() - {"json"} else [now, plain]
        return recorded in forms or any(_typed(node, form) == _typed(node, recorded) for form in forms)
    except (BadArguments, ValidationError):
        return False


def _typed(node: Node[Any, Any], stored: Any) -> Any:
    input = node.input.load(stored)
    return node.tool.arguments.load(node.arguments(input)) if isinstance(node, ToolNode) else input
