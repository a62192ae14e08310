"""Outside text cannot pass for a line of Perdure's own."""

import pytest

from perdure import Agent, Fail, node
from perdure.cli import formatting, screen

FORGED = "no\nSucceeded\n  ← refund: done"


@pytest.mark.parametrize("separator", ["\n", "\r\n", "\r", "\x0b", "\x85", "\u2028", "\x1b[E"])
def test_no_line_break_in_outside_text_starts_a_line_that_is_not_quoted(capsys, separator):
    text = f"no{separator}Succeeded"
    screen.say("Failed: ", text)
    screen.error(text)
    screen.table([("User", text)])
    formatting.say_result(text)
    formatting.say_result({"reason": text})
    lines = [line for line in "".join(capsys.readouterr()).splitlines() if "Succeeded" in line]
    assert len(lines) == 5
    assert all("no" in line or line == "  │ Succeeded" for line in lines)


def test_a_failures_reason_is_quoted_by_run_and_show(cli):
    @node
    def refuse(text: str) -> str:
        raise Fail(FORGED)

    cli.use(Agent("refuser", strategy=refuse))
    for result in (cli("run", "refuser", "go", "--id", "forged"), cli("show", "forged")):
        assert "no\n  │ Succeeded\n  │   ← refund: done" in result.out
        assert "\nSucceeded" not in result.out
