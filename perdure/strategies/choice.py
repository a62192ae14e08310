"""Asking the user, and branching on the answer."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, Protocol, TypeVar, overload

from perdure.agents.basic_nodes import Ask
from perdure.agents.context import Context
from perdure.agents.functions import Function
from perdure.agents.nodes import Edges, Node
from perdure.agents.strategy import Done, Visit
from perdure.agents.strategy_store import StrategyStore
from perdure.agents.tools import Duration
from perdure.errors import DefinitionError
from perdure.messages import Frozen
from perdure.strategies.stateful import Stateful

In = TypeVar("In")


class Chosen(Frozen, Generic[In]):
    option: str | None  # None for free text, where that is allowed
    text: str  # as the user typed it
    input: In


class Choice(Stateful[In, Chosen[In], In]):
    def __init__(
        self, question: Callable[..., str], options: Sequence[str], free_text: bool, timeout: Duration | None
    ) -> None:
        self._question = Function(question)
        self._parameter = self._question.only_parameter()
        input = self._question.hint(self._parameter)
        super().__init__(self._question.name, input, Chosen.__class_getitem__(input), input)
        self._options = {_plain(option): option for option in options}
        if not options or len(self._options) < len(options):
            raise DefinitionError(f"{self.name} needs options that differ in more than case and spacing.")
        self._free_text = free_text
        self._ask = Ask(self.name, timeout=timeout)

    def on(self, option: str) -> Edges[In]:
        """The edge for one option. It carries this node's input on."""
        if option not in self._options.values():
            raise DefinitionError(f"{self.name} has no option {option!r}, only {self._menu}.")
        return self.when(lambda chosen: chosen.option == option).map(lambda chosen: chosen.input)

    def parts(self) -> Iterable[Node[Any, Any]]:
        return [self._ask]

    def begin(self, input: Any, store: StrategyStore) -> Visit | Done:
        return self._put("", input, store)

    def proceed(self, position: str, output: Any, store: StrategyStore) -> Visit | Done:
        _, input = self.recall(position, store)
        option = self._meant_by(_plain(output))
        if option is None and not (self._free_text and output.strip()):
            return self._put("That is not one of the options. ", input, store)
        return Done(Chosen(option=option, text=output, input=input))

    def _put(self, preface: str, input: In, store: StrategyStore) -> Visit:
        question = self._question(store.ctx, {self._parameter: input})
        more = ", or in your own words" if self._free_text else ""
        return self.visit(self._ask, f"{preface}{question} ({self._menu}{more})", input, store)

    @property
    def _menu(self) -> str:
        return " / ".join(self._options.values())

    def _meant_by(self, answer: str) -> str | None:
        """The option that was typed, or the only one with that initial."""
        initials = [option for plain, option in self._options.items() if plain[:1] == answer]
        return self._options.get(answer, initials[0] if len(initials) == 1 and answer.isalpha() else None)


def _plain(text: str) -> str:
    return re.sub(r"(?<=[^\W\d])[_-](?=[^\W\d])", " ", " ".join(text.casefold().split())).rstrip(".! ")


class ChoiceDecorator(Protocol):
    @overload
    def __call__(self, question: Callable[[Context[Any], In], str], /) -> Choice[In]: ...
    @overload
    def __call__(self, question: Callable[[In], str], /) -> Choice[In]: ...


def choice(*options: str, free_text: bool = False, timeout: Duration | None = None) -> ChoiceDecorator:
    """Make a node of a function that returns a question. It asks until the answer is one of `options`."""
    return lambda question: Choice(question, options, free_text, timeout)
