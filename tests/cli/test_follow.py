"""`run`, `reply`, `attach` and `chat`, with scripted models."""

import asyncio
import base64
import json
import os
import time
from decimal import Decimal

import pytest
from pydantic import BaseModel

from perdure import Agent, Ask, Context, Fail, Run, ask_user, node, tool, write_tool
from perdure.errors import ModelError, ModelUnavailable
from perdure.strategies.parallel import parallel
from perdure.testing import ScriptedModel, call, say


class Order(BaseModel):
    item: str
    price: Decimal


@node
def echo(text: str) -> str:
    return f"<{text}>"


@node
def double(order: Order) -> Order:
    return Order(item=order.item, price=order.price * 2)


@tool
def balance() -> int:
    return 99


@write_tool(approval=lambda amount: amount > 500)
def pay(amount: int) -> str:
    return "paid"


helper = Agent("helper", tools=[ask_user, balance, pay])
WHO = call(ask_user, question="Which Mike?")


def heard(request):
    return f"Heard {request.messages[-1].text}."


def in_order(text, *parts):
    at = 0
    for part in parts:
        assert part in text[at:], f"no {part!r} after the parts before it, in:\n{text}"
        at = text.index(part, at) + len(part)


def test_a_run_shows_its_steps_then_its_result_and_link(cli, id, server):
    cli.use(helper, say("Let me look.", call(balance)), "You have $99.")
    cli.app.override.notice = "This model is scripted."
    result = cli("run", "helper", "Balance?", "--id", id)
    assert (result.code, result.err) == (0, "")
    link = f"{server.ui_url}/namespaces/default/workflows/{id}\n"
    in_order(
        result.out, id, "Let me look.", "→ balance", "← balance: 99", "Succeeded", "\nYou have $99.\n", link
    )
    assert result.out.count("This model is scripted.") == 1
    assert "price unknown" in result.out

    again = cli("run", "helper", "Something else", "--id", id)
    assert "this input starts nothing" in again.err
    assert "starts nothing" not in result.err
    assert (again.code, again.out) == (0, result.out)


def test_a_typed_agent_takes_json_and_gives_json(cli):
    cli.use(Agent("shop", strategy=double))
    result = cli("run", "Shop", '{"item": "café\\u009b", "price": 0.10}')
    printed = result.out[result.out.index("{") : result.out.rindex("}") + 1]
    assert json.loads(printed) == {"item": "café\x9b", "price": "0.2"}
    assert "café" in printed


@pytest.mark.parametrize(
    "text", ["-5 dollars", "123", '{"a": 1}', "-hello", "@file", "[bold]:cat:" + "x" * 200]
)
def test_text_stays_text(cli, text):
    cli.use(Agent("echo", strategy=echo))
    assert f"\n<{text}>\n" in cli("run", "echo", text).out


def test_no_escape_sequence_of_a_model_reaches_the_terminal(cli, id):
    cli.use(helper, say("\x1b[2J", call(ask_user, question="\x1b]0;title\x07")), "\x1b[31mred\r")
    outputs = [cli("run", "helper", "\x1b[1m", "--id", id, input="\x1b[A\n"), cli("show", id, "--transcript")]
    for result in outputs:
        assert "\\x1b[31mred" in result.out
        assert not {"\x1b", "\x07", "\r"} & set(result.out)


def test_a_pipe_answers_questions_and_approvals_in_order(cli, id):
    cli.use(helper, WHO, call(pay, amount=600), call(pay, amount=700), heard)
    result = cli("run", "helper", "Pay", "--id", id, input="\nMike Ross\r\nhm?\nYes, please.\nnot that one")
    assert result.code == 0
    in_order(result.out, "? Which Mike?", "> Mike Ross", '? Approve pay with {"amount": 600}', "not that one")
    assert [write["arguments"] for write in cli.show(id)["writes"]] == [{"amount": 600}]


def test_the_printed_way_to_reply_works(cli, id):
    cli.use(helper, call(pay, amount=600), "Paid.")
    left = cli("run", "helper", "Pay", "--id", id)
    assert left.code == 3
    (line,) = [line for line in left.out.splitlines() if line.startswith("Approve:")]
    done = cli(*line.split()[2:])
    assert done.code == 0
    assert "← pay: paid" in done.out


def test_a_reply_says_what_it_approved_or_refused_and_approves_nothing_unseen(cli, id, monkeypatch):
    cli.use(helper, call(pay, amount=600), call(pay, amount=700), "Paid.")
    cli("run", "helper", "Pay", "--id", id)
    in_order(cli("reply", id, "yes, but half").err, "is still open", "yes or no")
    in_order(cli("reply", id, "No, too much").err, "Refused q", 'pay with {"amount": 600}')

    status = Run.status

    async def a_moment_earlier(run):
        monkeypatch.setattr(Run, "status", status)
        return (await status(run)).model_copy(update={"question": None, "questions": ()})

    monkeypatch.setattr(Run, "status", a_moment_earlier)
    assert "It approves nothing" in cli("reply", id, "yes", "--detach").err

    in_order(cli("reply", id, "OK.").err, "Approved q", 'pay with {"amount": 700}')
    assert [write["arguments"] for write in cli.show(id)["writes"]] == [{"amount": 700}]


def test_a_reply_to_an_unknown_run_an_old_question_or_a_finished_run_is_refused(cli, id):
    cli.use(helper, WHO, heard)
    cli("run", "helper", "Pay", "--id", id)
    unknown, stale = cli("reply", "nope", "hi"), cli("reply", id, "hi", "--question", "q999")
    assert "Heard -1." in cli("reply", id, "-1").out
    late = cli("reply", id, "hi")
    assert [result.code for result in (unknown, stale, late)] == [1, 1, 1]
    assert "There is no run 'nope'" in unknown.err
    assert "no open question q999" in stale.err
    assert "already ended (succeeded)" in late.err


def test_a_question_that_times_out_releases_the_prompt(cli):
    cli.use(Agent("asker", strategy=Ask(timeout=1)))
    silent, kept_open = os.pipe()
    result = cli("run", "asker", "Anyone?", input=silent)
    os.close(kept_open)
    assert result.code == 1
    assert "Failed" in result.out


def test_text_streams_before_the_reply_ends_and_a_broken_reply_is_marked(cli):
    seen = []

    async def breaks(request):
        request.stream.write("Half a ")
        async with asyncio.timeout(60):
            while "Half a " not in "".join(seen):
                seen.append(cli.capsys.readouterr().out)
                await asyncio.sleep(0.02)
        return ModelUnavailable("The stream broke.")

    cli.use(helper, breaks, "A whole one.")
    rest = cli("run", "helper", "Hi").out
    in_order(
        "".join(seen) + rest, "│ Half a \n", "dropped", "retrying", "The stream broke.", "│ A whole one.\n"
    )


def test_a_pause_gives_its_reason_and_no_log_lines_and_resume_goes_on(cli, id):
    cli.use(helper, ModelError("The key is wrong."), "Fine now.")
    paused = cli("run", "helper", "Hi", "--id", id)
    assert (paused.code, paused.err) == (3, "")
    assert paused.out.count("The key is wrong.") == 1
    assert f"perdure resume {id}" in paused.out
    resumed = cli("resume", id)
    assert resumed.code == 0
    assert "Fine now." in resumed.out
    assert cli("resume", id).code == 1


def test_a_failed_run_exits_1_and_show_still_exits_0(cli, id):
    @node
    def refuse(text: str) -> str:
        raise Fail("Out of stock.")

    cli.use(Agent("shop", strategy=refuse))
    failed = cli("run", "shop", "x", "--id", id)
    assert failed.code == 1
    assert "Failed: Out of stock." in failed.out
    assert (cli("attach", id).code, cli("show", id).code) == (1, 0)


def test_detach_prints_the_id_and_what_will_carry_the_run_on(cli):
    cli.use(Agent("echo", strategy=echo))
    detached = cli("run", "echo", "hi", "--detach")
    id = detached.out.strip()
    assert detached.code == 0
    in_order(detached.err, "No worker is up", f"perdure attach {id}")
    assert "<hi>" in cli("attach", id).out


def test_attachments_reach_the_model(cli, tmp_path):
    (tmp_path / "a,b.png").write_bytes(b"image")
    (tmp_path / "c.PDF").write_bytes(b"paper")
    cli.use(helper, "Seen.")
    assert cli("run", "helper", "Look", "--attachment", "a,b.png", "--attachment", "c.PDF").code == 0
    files = [file for message in cli.app.override.requests[0].messages for file in message.attachments]
    assert [base64.b64decode(file.data) for file in files] == [b"image", b"paper"]


def test_a_local_model_is_fetched_before_the_run_starts(cli):
    result = cli("run", "helper", "Hi", "--model", "local")
    assert result.code == 1
    assert "No Ollama answers at OLLAMA_HOST" in result.err
    assert cli("list", "--json").json == []


def test_chat_remembers_asks_and_outlives_a_failed_turn(cli):
    @tool
    def give_up(ctx: Context) -> None:
        raise Fail(f"No luck for {ctx.user}.")

    model = ScriptedModel(WHO, heard, call(give_up), "Because.", "Still here.")
    cli.use(Agent("helper", tools=[ask_user, give_up], model=model))
    result = cli("chat", "helper", "--user", "ann", input="Pay Mike\nRoss\nAgain\nWhy?\n")
    assert result.code == 0
    in_order(result.out, "you> Pay Mike", "? Which Mike?", "Heard Ross.", "No luck for ann.", "Because.")
    assert result.out.count("Because.") == 1

    again = result.out.splitlines()[-1].removeprefix("Continue with: perdure").split()
    assert "Still here." in cli(*again, input="Hello?\n").out
    assert "Pay Mike" in [message.text for message in model.requests[-1].messages]


def test_chat_takes_up_a_question_that_was_left_open(cli):
    cli.use(helper, WHO, heard)
    assert cli("chat", "helper", "--session", "s", input="Pay Mike\n").code == 3
    in_order(cli("chat", "helper", "--session", "s", input="Ross\n").out, "? Which Mike?", "Heard Ross.")


def test_the_questions_of_parallel_branches_are_told_apart(cli, id):
    cli.use(Agent("both", strategy=parallel(Ask("a"), Ask("b"), Ask("c"))))
    cli("run", "both", "Who?", "--id", id)
    deadline = time.monotonic() + 60
    while len(questions := cli.show(id)["questions"]) < 3:
        assert cli("attach", id).code == 3 and time.monotonic() < deadline
    vague = cli("reply", id, "Ann")
    assert vague.code == 2
    assert all(question["id"] in vague.err for question in questions)
    last = max(question["id"] for question in questions)
    assert cli("reply", id, "Cy", "--question", last, input="Ann\nAnn\n").code == 0
    assert cli.show(id)["result"] == ["Ann", "Ann", "Cy"]


def test_a_hand_off_is_shown_under_the_agents_own_names(cli):
    cli.use(Agent("triage", handoffs=[Agent("billing")]), call("hand_off_to_billing"), "It was a hold.")
    shown = cli("run", "triage", "Why two charges?").out
    headings = [line for line in shown.splitlines() if line.startswith("▸")]
    assert (headings[0], headings[-1]) == ("▸ triage", "▸ billing")
