from itertools import pairwise

import pytest

from perdure import Memory, Summary, Window
from perdure.errors import DefinitionError
from perdure.memory.history import estimate_tokens
from perdure.memory.tool_calls import paired
from perdure.messages import Attachment, ToolResult, UserMessage
from tests.memory.kit import Scribe, exchange, select, task, texts, work


def test_a_window_of_messages_keeps_the_task_and_the_latest():
    shown = select(Memory(window=Window(messages=8)), [task("old"), *work(3), task("now"), *work(20)])
    assert shown[0].text == "now"
    assert shown[-1].text.startswith("result 19")
    assert 4 <= len(shown[1:]) <= 8


def test_a_window_of_tokens_is_never_overfull():
    memory, messages = Memory(window=Window(tokens=500)), [task("now"), *work(60, size=50)]
    sizes = [estimate_tokens(select(memory, messages[:end])[1:]) for end in range(3, len(messages), 2)]
    assert 400 < max(sizes) <= 500


@pytest.mark.parametrize("size", range(1, 12))
def test_a_window_never_cuts_between_a_call_and_its_results(size):
    messages = [task("now"), *exchange("a", "b", "c"), *exchange("d"), *exchange("e", "f", "g", "h")]
    shown = select(Memory(window=Window(messages=size)), messages)
    assert paired(shown) == shown
    assert shown[-5:] == messages[-5:]


def test_a_window_seldom_changes_the_start_of_a_request():
    memory, messages = Memory(window=Window(messages=40)), [task("now"), *work(200)]
    views = [select(memory, messages[:end]) for end in range(1, len(messages) + 1, 2)]
    changes = sum(after[: len(before)] != before for before, after in pairwise(views))
    assert 0 < changes <= 200 / 10


def test_a_window_keeps_the_attachments_that_came_with_the_task():
    files = UserMessage(text="Attached:", attachments=(Attachment(media_type="image/png", data="AA=="),))
    assert select(Memory(window=Window(messages=2)), [files, task("now"), *work(9)])[0] == files


async def test_neither_a_window_nor_a_filter_hides_a_summary():
    summarised = await Summary().compress([task("old"), *work(3)], Scribe())
    memory = Memory(window=Window(messages=2), filters=[lambda message: False])
    assert "NOTES" in select(memory, [*summarised, task("now"), *work(9)])[0].text


def test_a_filter_that_hides_a_result_hides_its_call_but_spares_the_present_task():
    memory = Memory(filters=[lambda message: not isinstance(message, ToolResult) or message.text == "b"])
    shown = select(
        memory, [task("old"), *exchange("a", "b"), *exchange("c", text="hm"), task("now"), *exchange("d")]
    )
    assert texts(shown) == ["old", "b", "hm", "now", "d"]
    assert paired(shown) == shown


def test_a_filter_that_hides_a_call_hides_its_results():
    memory = Memory(filters=[lambda message: message.role != "assistant"])
    assert texts(select(memory, [task("old"), *exchange("a"), task("now")])) == ["old", "now"]


@pytest.mark.parametrize(
    ("declare", "advice"),
    [
        (lambda: Window(), "either messages= or tokens="),
        (lambda: Window(messages=5, tokens=5), "either messages= or tokens="),
        (lambda: Window(messages=0), "above 0"),
        (lambda: Memory(window=40), r"Window\(messages="),
        (lambda: Memory(filters=lambda message: True), "a list of functions"),
        (lambda: Memory(compression=Summary), r"Summary\(\)"),
        (lambda: Memory(threshold=80), "such as 0.8"),
        (lambda: Memory(threshold=0), "such as 0.8"),
    ],
)
def test_a_wrong_declaration_says_what_is_right(declare, advice):
    with pytest.raises(DefinitionError, match=advice):
        declare()
