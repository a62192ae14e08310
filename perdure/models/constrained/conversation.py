"""A conversation with tools, rewritten as plain turns that a small model can continue."""

import json
import re

from perdure.messages import AssistantMessage, Message, ToolCall, ToolResult, UserMessage
from perdure.models.base import Request
from perdure.models.constrained.recipes import RECIPE, read_recipes
from perdure.models.constrained.results import Record, Row, compact, parsed, records, words
from perdure.models.providers.portable import json_object

FINISH = "finish"
ASK = "ask_user"
ASK_IF_UNCLEAR = "ask_user?"
MAX_WRITTEN_IDS = 20

_QUOTE = re.compile(r"^> (.*)", re.MULTILINE)
_TOKEN = re.compile(r"\w+(?:[.-]\w+)*")


class PlainConversation:
    """Each step only adds to the end, because reading a prompt again is the slow part on a CPU."""

    def __init__(self, request: Request, rows: int) -> None:
        examples = [*read_recipes(request.instructions), *read_recipes(request.recipes)]
        self.recipes = {names[-1]: names for _, names in examples}  # each is known by its last tool
        # A small model follows examples far better as turns than as prose.
        self.examples = [
            turn for text, names in examples for turn in (UserMessage(text=text), chosen(names[-1]))
        ]
        self.plain_instructions = RECIPE.sub("", request.instructions).strip()
        self.instructions = self._instructions(request)
        self.messages: list[Message] = list(self.examples)

        self.user_request = ""  # the latest message, a task's `> ` lines, or else the task
        self.keywords: set[str] = set()  # the words of that request and of the user's answers since
        self.tried: set[str] = set()  # tools called since that request
        self.seen: list[Record] = []
        self.latest: list[Row] = []  # the rows of the last result that had any
        self._in_own_words = False
        self._prose: list[str] = []
        self._made: list[ToolCall] = []  # in this task
        self._called: set[str] = set()
        self._rows, self._writes = rows, request.writes

        calls: dict[str, ToolCall] = {}
        for message in request.messages:
            if isinstance(message, AssistantMessage):
                calls |= {call.id: call for call in message.calls}
                if message.text and not message.calls:
                    self.messages.append(AssistantMessage(text=message.text))
                    self._in_own_words = False
            elif isinstance(message, ToolResult):
                self._result(calls[message.call_id], message)
            elif message.retells:
                self._result(*message.retells)
            else:
                self._user(message)

        last = request.messages[-1] if request.messages else None
        self.demanded: set[str] = set()  # tools that a refusal has just told the model to call
        if isinstance(last, ToolResult) and last.is_error:
            self.demanded = set(_TOKEN.findall(last.text)) - {last.name, FINISH}

    def repeats(self, call: ToolCall) -> bool:
        made = (json_object(each.arguments) for each in self._made if each.name == call.name)
        return json_object(call.arguments) in made

    def plain_messages(self) -> list[Message]:
        """For a reply in words: no examples and no choices, which a small model would imitate."""
        told = self.messages[len(self.examples) :]
        choices = [chosen(name) for name in self._called]
        again = [UserMessage(text=f"Using these results, answer: {self.user_request}")] if self._made else []
        return [*(message for message in told if message not in choices), *again]

    def written_ids(self, integers: bool) -> dict[str | int, Row]:
        """What looks like an id in the latest text that was not JSON."""
        tokens = [token for text in self._prose for token in _TOKEN.findall(text) if re.search(r"\d", token)]
        ids = [int(token) for token in tokens if re.fullmatch(r"\d{1,18}", token)] if integers else tokens
        return {id: {"id": id} for id in ids[-MAX_WRITTEN_IDS:]}

    def _instructions(self, request: Request) -> str:
        # With recipes the text is the same at every node, so that the server's prompt cache holds.
        tools = [] if self.recipes else [f"- {tool.name}: {tool.description}" for tool in request.tools]
        how = f'Name the tool to use, as {{"name": "..."}}, or {FINISH} when none is needed.'
        return "\n".join([self.plain_instructions, how, *tools]).strip()

    def _user(self, message: UserMessage) -> None:
        self.messages.append(message)
        if message.kind == "note":
            return
        # With recipes, a later node must not make a write of the same request again.
        self._made = [call for call in self._made if self.recipes and call.name in self._writes]
        self._prose.append(message.text)
        own = message.text if message.kind == "message" else "\n".join(_QUOTE.findall(message.text))
        if own or not self._in_own_words:
            self.user_request, self._in_own_words = own or message.text, bool(own)
            self.keywords, self.tried = words(self.user_request), set()
            self._made.clear()

    def _result(self, call: ToolCall, result: ToolResult) -> None:
        if call.name == FINISH and not result.is_error:
            return  # the next task says what it needs of this one's output
        self._made.append(call)
        self.tried.add(call.name)
        self._called.add(call.name)
        text = result.text
        if not result.is_error:
            self.keywords |= words(text) if call.name == ASK else set()
            found = list(records(call.name, parsed(text)))
            self.seen += found
            self.latest = [record.row for record in found] or self.latest
            self._prose += [] if found else [text]
            text = compact(text, self.keywords, self._rows)
        told = f"{call.name} {'failed' if result.is_error else 'returned'}: {text}"
        self.messages += [chosen(call.name), UserMessage(text=told, attachments=result.attachments)]


def chosen(name: str) -> AssistantMessage:
    return AssistantMessage(text=json.dumps({"name": name}))
