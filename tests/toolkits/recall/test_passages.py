from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perdure.toolkits.recall.passages import SIZE, TITLE, split


def passages(text):
    return list(split(text))


def test_a_passage_keeps_its_whole_heading_path():
    text = "# Plans\n## Basic\n### Price\n$5\n## Pro\n### Price\n$20\n## Soon\n# Help\nCall."
    assert passages(text) == [
        "Plans > Basic > Price\n$5",
        "Plans > Pro > Price\n$20",
        "Plans\nSoon",
        "Help\nCall.",
    ]


@pytest.mark.parametrize(
    ("top", "head"),
    [
        ("|Item|Price|\n|-|-|", "| Item | Price |"),
        ("| | |\n|-|-|\n|Item|Price|", "| Item | Price |"),
        ("| |Price|\n|:-|-:|", "|  | Price |"),
        ("|Spring list| |\n|-|-|\n| | |\n|Item|Price|", "| Spring list |\n| Item | Price |"),
    ],
)
def test_every_row_of_a_long_table_is_under_its_header(top, head):
    rows = [f"| part {n} | {n}.50 |" for n in range(200)]
    found = passages("\n".join(["# Parts", top, *rows]))
    assert len(found) > 3
    assert [row for each in found for row in each.removeprefix(f"Parts\n{head}\n").split("\n")] == rows


def test_a_row_too_long_for_a_passage_names_its_columns_and_itself():
    found = passages(f"|Plan|Terms|Price|\n|-|-|-|\n|Pro|{'Small print. ' * 150}|20|")
    assert all(each.startswith("Plan: Pro\n") for each in found[:3])
    assert ("".join(found).count("Small print."), "Price: 20" in "".join(found)) == (150, True)


def test_a_heading_keeps_its_own_signs():
    assert passages("## -5 degrees in C#\n\nCold.") == ["-5 degrees in C#\nCold."]


def test_a_comment_in_code_is_no_heading():
    assert passages("# Setup\n\n```\n# install\n```") == ["Setup\n```\n# install\n```"]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.lists(
        st.sampled_from(
            ["word ", "End. ", "\n", "\n\n", "\n# ", "\n---\n", "x" * 450, "é ", "|a|b|\n", "|-|-|\n"]
        ),
        max_size=60,
    )
)
def test_passages_are_short_and_lose_no_letter(parts):
    text = "".join(parts)
    assert all(0 < len(passage) <= SIZE + 4 * (TITLE + 3) for passage in passages(text))
    assert not Counter(filter(str.isalpha, text)) - Counter("".join(passages(text)))


def test_short_rows_under_a_very_wide_header_do_not_each_go_through_it():
    text = "\n".join(["|a" * 30_000, "|---|", *["|x"] * 10_000])
    assert "".join(passages(text)).count("a: x") == 10_000
