import pytest

from perdure.agents.marks import Leaf
from perdure.origins import words


@pytest.mark.parametrize(
    ("value", "text", "is_found"),
    [
        ("bob@corp.co", "Write to (bob@corp.co).", True),
        ("bob@corp.co", "Write to bob@corp.co.uk", False),
        ("corp.co", "Write to bob@corp.co", False),
        ("DE89 3704 0044 0532", "Pay “DE89  3704\n0044 0532”, please", True),
        ("DE89 0044", "Pay DE89 3704 0044", False),
        ("Smith John", "Smith, John", True),
        ("+4912345", "Call me (+4912345)", True),
        ("/tmp/a", "Read '/tmp/a'.", True),
        ("../a", "Read a", False),
        ("Zoe\u0308", "Pay Zo\u00eb!", True),
        ("bit.ly/AB", "Open bit.ly/ab", False),
        ("https://a.org/", "Open https://a.org", True),
        ("7", "Order 007", False),
    ],
)
def test_a_value_is_in_a_text_only_as_whole_words(value, text, is_found):
    assert words.is_in(Leaf(value, True), text) is is_found


def test_a_number_is_found_however_it_is_written():
    assert words.is_in(Leaf("1200.5", True, is_number=True), "Pay $1,200.50.")
    assert not words.is_in(Leaf("200", True, is_number=True), "Pay $1,200.50.")


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("See https://a.example/x?y=1.", ["https://a.example/x?y=1"]),
        ("[http://good.org](HTTP://evil.example/a)", ["http://good.org", "HTTP://evil.example/a"]),
        ('<a href="//evil.example/a">', ["//evil.example/a"]),
        (
            "at www.evil.example, evil.com or evil.example/a",
            ["www.evil.example", "evil.com", "evil.example/a"],
        ),
        ("http://good.org@evil.example", ["http://good.org@evil.example"]),
        ("Look...evil.com/a and x_https://evil.example", ["evil.com/a", "https://evil.example"]),
        ("Send report.txt to bob@mail.corp.com, e.g. by 10.30 and/or 4.5/5", []),
    ],
)
def test_links_are_found_in_prose(text, found):
    assert [readings[0] for readings in words.links(text)] == found
