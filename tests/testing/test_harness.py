import pytest

from perdure import Agent
from perdure.errors import InputError


def test_a_text_is_not_taken_for_a_script_of_its_letters(perdure):
    with pytest.raises(InputError, match=r"such as \['Hello'\]"):
        perdure.run(Agent("a"), "Hi", "Hello")
