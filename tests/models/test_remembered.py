"""The cache of what is made of a message."""

import gc
from weakref import ref

from perdure.messages import UserMessage
from perdure.models.remembered import remembered


def shout(message):
    return UserMessage(text=message.text.upper())


def test_a_result_is_made_once_and_goes_with_its_argument():
    recall, message = remembered(shout), UserMessage(text="Hello.")
    result = ref(recall(message))
    assert recall(message) is result()
    assert result().text == "HELLO."
    del message
    assert result() is None


def test_a_lasting_message_keeps_nothing_of_a_cache_that_has_gone():
    message = UserMessage(text="Hello.")
    result = ref(remembered(shout)(message))
    gc.collect()
    assert result() is None
