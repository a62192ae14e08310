"""The web page in Chromium, against a real server. Every model here is scripted."""

import asyncio
import base64
import shutil
from contextlib import asynccontextmanager
from decimal import Decimal
from typing import Literal

import pytest
from fastapi import FastAPI
from fastapi.responses import HTMLResponse, JSONResponse
from playwright.async_api import async_playwright, expect
from pydantic import BaseModel

from perdure import Agent, App, Approval, ask_user, node, write_tool
from perdure.http import Api, BearerJWT, Limits
from perdure.messages import Usage
from perdure.models import Response
from perdure.testing import call, say
from tests.http import kit

pytestmark = [pytest.mark.servers, pytest.mark.timeout(400)]

OFFLINE = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
HOSTILE = '"><img src=x onerror=alert(1)><b>&amp;</b>'
PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
POST_WITH_COOKIE = (
    "([url, mode]) => fetch(url, {method: 'POST', credentials: 'include', mode}).catch(() => 0)"
)
PATIENCE = 60_000  # milliseconds

done = []


@write_tool(approval=Approval(by="staff", editable=["amount"], reason=f"Held {HOSTILE}"))
def refund(order: int, amount: Decimal, note: str) -> str:
    done.append((order, amount))
    return HOSTILE


@write_tool(retries=0)
def post_letter(to: str) -> str:
    return "posted"


@write_tool(retries=0)
def book(seat: int) -> None:
    done.append(seat)


@book.undo
def release(seat: int) -> None:
    if "jammed" in done:
        raise ConnectionError("The booking system is down.")
    done.remove(seat)


class Order(BaseModel):
    item: str
    count: int
    size: Literal["small", "large"] = "small"


@node
def price(order: Order) -> dict:
    return {"total_price": order.count * 2, "lines": [{HOSTILE: f"{order.size} {order.item}"}]}


clerk = Agent("clerk", description=f"About {HOSTILE}", tools=[ask_user, kit.pay, refund, post_letter, book])
app = App([clerk, Agent("quote", strategy=price)])


class Tab:
    def __init__(self, page):
        self.page = page

    def text(self, text):
        return self.page.get_by_text(text, exact=True).filter(visible=True)

    def role(self, role, name=None):
        return self.page.get_by_role(role, name=name, exact=True)

    def field(self, label):
        return self.page.get_by_label(label, exact=True)

    async def sees(self, *texts):
        for text in texts:
            await expect(self.text(text).first).to_be_visible()

    async def press(self, name):
        await self.role("button", name).click()

    async def type(self, label, text):
        await self.field(label).fill(text)
        await self.page.keyboard.press("Enter")

    async def is_sound(self):
        """No text has become markup, and nothing is wider than the screen."""
        assert await self.page.locator("b, img[src=x]").count() == 0
        widths = (
            "[...document.querySelectorAll('html, main, .thread')].map(e => e.scrollWidth - e.clientWidth)"
        )
        assert not any(await self.page.evaluate(widths))


@pytest.fixture
def browsing(perdure):
    """`async with browsing(...) as (client, open)`, where `await open(path)` gives a new person's tab."""
    done.clear()
    kit.ledger.clear()
    expect.set_options(timeout=PATIENCE)
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "This test needs Chromium on PATH."

    @asynccontextmanager
    async def browse(*script, tokens=False, around=lambda server: server):
        faults = []
        async with perdure.client(app, model=script) as client, async_playwright() as playwright:
            authenticate = BearerJWT(secret=kit.SECRET) if tokens else None
            api = Api(client, authenticate=authenticate, limits=Limits(rate=100_000))
            async with kit.serving(around(api.server())) as http:
                browser = await playwright.chromium.launch(executable_path=chromium, args=OFFLINE)

                async def open(path="/", width=1100):
                    page = await browser.new_page(viewport={"width": width, "height": 800})
                    page.set_default_timeout(PATIENCE)
                    page.on("pageerror", faults.append)
                    page.on(
                        "console",
                        lambda line: (
                            "Policy" in line.text
                            and "frame-ancestors" not in line.text
                            and faults.append(line.text)
                        ),
                    )
                    await page.goto(str(http.base_url) + path)
                    return Tab(page)

                yield client, open
                await browser.close()
        assert faults == []

    return browse


async def test_a_chat_streams_asks_and_writes_once_through_reloads_and_lost_answers(browsing):
    started_again, may_finish, seen = asyncio.Event(), asyncio.Event(), []

    async def stream(request):
        seen.extend(file.name for message in request.messages for file in message.attachments)
        request.stream.write("A false start")
        await started_again.wait()
        request.stream.discard()
        request.stream.write(f"Half {HOSTILE}")
        await may_finish.wait()
        request.stream.write(" and the rest.")
        message = say(f"Half {HOSTILE} and the rest.", call(ask_user, question=f"Which {HOSTILE}?"))
        return Response(message=message, usage=(Usage(model="scripted"),))

    async def lose_answer(route):
        await route.fetch()
        await route.abort()

    async with browsing(stream, call(kit.pay, amount=500), "Paid.") as (client, open):
        tab = await open(width=360)
        page = tab.page
        await tab.sees(f"About {HOSTILE}")
        files = page.locator("input[type=file]")
        await files.set_input_files({"name": "a.txt", "mimeType": "text/plain", "buffer": b"a"})
        await tab.sees("a.txt is not an image, a PDF, audio or video.")
        await files.set_input_files({"name": "<b>.png", "mimeType": "image/png", "buffer": PNG})
        await page.route("**/messages", lose_answer, times=1)
        await tab.type("Message", f"Pay {HOSTILE}")
        await expect(tab.role("alert")).to_contain_text("Send it again")
        await tab.role("button", "Send").dblclick()

        await tab.sees("A false start")
        started_again.set()
        await tab.sees(f"Half {HOSTILE}")
        await expect(tab.text("A false start")).to_have_count(0)
        await tab.field("Message").fill("A draft")
        await page.route("**/events", lambda route: route.abort(), times=1)
        await page.reload()
        await expect(page.locator("#connection")).to_contain_text("The server does not answer.")
        await tab.sees(f"Pay {HOSTILE}", "<b>.png", f"Half {HOSTILE}")
        await expect(tab.field("Message")).to_have_value("A draft")
        may_finish.set()
        await expect(page.get_by_placeholder("Write your answer")).to_be_visible()
        await expect(page.locator("#connection")).to_be_empty()

        await page.route("**/reply", lose_answer, times=1)
        await tab.type("Message", "Chen")
        await expect(tab.role("alert")).to_contain_text("Send it again")
        await page.reload()
        await tab.role("button", "Approve").dblclick()
        await expect(tab.role("region", "Receipt")).to_contain_text("PayDoneAmount500")
        await tab.sees("Paid.")
        await tab.press("Send")  # the answer whose fate the page never learnt
        await expect(tab.field("Message")).to_have_value("")
        said = [f"Pay {HOSTILE}", f"Half {HOSTILE} and the rest.", f"Which {HOSTILE}?", "Chen", "Paid."]
        await expect(page.locator(".message .body")).to_have_text(said)
        await tab.is_sound()
        assert (kit.ledger, seen, len(await client.list())) == ([500], ["<b>.png"], 1)

        await tab.field("Agent").select_option("quote")
        await tab.field("Item").fill("tea")
        await tab.field("Size").select_option("large")
        await tab.type("Count", "1,000")
        await expect(tab.role("alert")).to_contain_text("Count must be a number")
        await tab.type("Count", " 21 ")
        await tab.sees("Total price", "42", HOSTILE, "large tea", "No writes were made")
        await tab.is_sound()


async def test_staff_edit_and_decide_what_the_customer_sees_only_as_waiting(browsing):
    held = call(refund, order=2**53 + 1, amount="900", note=f"{HOSTILE}\u202e")
    async with browsing(held, "Refunded.", held, "Sorry.", tokens=True) as (client, open):
        ada, kim = await open(), await open("/#/inbox", width=360)
        await ada.type("Access token", kit.token("ada", exp=1))
        await expect(ada.role("alert")).to_contain_text("expired")
        await ada.type("Access token", f" Bearer {kit.token(HOSTILE)} ")
        await ada.type("Message", "Refund me")
        await ada.sees("Waiting for staff")
        assert await ada.page.get_by_role("button", name="Approve").count() == 0
        await expect(ada.role("navigation", "Views")).to_have_text("Chat")
        assert "eyJ" not in ada.page.url

        await kim.type("Access token", kit.token("kim", roles=["staff"]))
        await kim.sees(HOSTILE, f"Held {HOSTILE}", str(2**53 + 1), HOSTILE + r"\u{202e}")
        await kim.is_sound()
        await kim.type("Amount", "lots")  # Enter decides nothing
        await kim.press("Approve with changes")
        await expect(kim.role("alert")).to_contain_text("The edit is invalid")
        await kim.field("Amount").fill(" 150.10 ")
        for key in ("Tab", "Tab", "Tab", "Enter"):
            await kim.page.keyboard.press(key)
        await kim.sees("Approved", "Nothing waits for you")
        await expect(ada.role("region", "Receipt")).to_contain_text("150.10")

        await ada.sees("Refunded.")
        await ada.type("Message", "Again")
        await kim.field("Note for the audit trail").fill("Once is enough.")
        await kim.field("Let the customer read the note").check()
        await kim.press("Reject")
        await ada.sees("Sorry.")
        await ada.text("Steps").last.click()
        await ada.sees("Once is enough.")
        await ada.is_sound()
        assert done == [(2**53 + 1, Decimal("150.10"))]
        again = await client.get((await client.list())[0].id)
        assert [(a.state, a.decided_by) for a in (await again.show()).approvals] == [("refused", "kim")]

        await ada.press("Sign out")
        await ada.sees("Sign in")
        assert await ada.page.evaluate("sessionStorage.length") == 0


async def test_an_operator_sees_what_each_action_will_do_before_it_does_it(browsing):
    writes = [call(book, seat=7), call(post_letter, to=HOSTILE), call(kit.pay, amount=13)]
    async with browsing(writes, f"All {HOSTILE}", call(refund, order=1, amount=1, note="")) as (client, open):
        await client.run("quote", {"item": "tea", "count": 1})
        run = await client.start(clerk, HOSTILE, metadata={"tenant": HOSTILE})
        await run.wait()
        tab = await open("/#/runs")
        dialog = tab.role("dialog")
        await expect(tab.role("row")).to_have_count(3)
        await tab.field("Status").select_option("paused")
        await expect(tab.role("row")).to_have_count(2)
        await tab.role("link", run.id).click()
        await expect(tab.role("link", "Open in Temporal ↗")).to_have_attribute("href", run.url)
        await expect(tab.role("region", "Transcript")).to_contain_text(HOSTILE)
        await expect(tab.role("region", "Cost")).to_contain_text("1 model call")

        await tab.press("Resolve…")
        await expect(dialog).to_contain_text("PayUnknownAmount13")
        await tab.page.get_by_label("It took effect").check()
        await tab.field("The tool's result").fill('"paid"')
        await tab.press("Resolve")
        await expect(tab.role("region", "Result")).to_contain_text(f"All {HOSTILE}")

        await tab.press("Undo…")
        await tab.sees("3 writes to undo, newest first", "This tool has no undo, so the write will stand.")
        await tab.is_sound()
        assert (kit.ledger, done) == ([13], [7])
        done.append("jammed")
        await tab.press("Undo")
        await tab.press("Leave standing…")
        await expect(dialog).to_contain_text("BookDoneSeat7")
        await tab.page.keyboard.press("Escape")
        await tab.press("Resume…")
        await expect(dialog).to_contain_text("The booking system is down")
        done.remove("jammed")
        await tab.press("Resume")
        await tab.sees("Succeeded")
        assert (kit.ledger, done) == ([13, -13], [])

        await tab.press("Roll back…")
        await tab.sees("No write will be undone.")
        await tab.press("Roll back")
        await tab.sees("Waits for staff")

        # With no authentication, another name is all it takes to try the inbox.
        await tab.page.get_by_role("link", name="Inbox").click()
        await tab.press("Act as someone else")
        await tab.press("Switch")
        await tab.role("link", "Open the run").click()
        await tab.press("Cancel run…")
        await tab.press("Cancel the run")
        await tab.sees("Cancelled", "Withdrawn")


async def test_it_works_under_a_prefix_behind_a_proxy_that_other_sites_cannot_use(browsing):
    refusals = [JSONResponse({"detail": "Slow down."}, 429, {"retry-after": "2"})]
    answers = asyncio.Queue()

    def proxy(server):
        outer = FastAPI()
        outer.mount("/ai", server)

        async def add_token(scope, receive, send):
            if scope.get("path") == "/ai/agents" and refusals:
                return await refusals.pop()(scope, receive, send)
            if b"login=ada" in dict(scope.get("headers", ())).get(b"cookie", b""):
                scope["headers"].append((b"authorization", f"Bearer {kit.token('ada')}".encode()))

            async def record(message):
                if scope.get("path", "").endswith("/cancel") and "status" in message:
                    answers.put_nowait(message["status"])
                await send(message)

            return await outer(scope, receive, record)

        outer.get("/login")(lambda: HTMLResponse("", headers={"set-cookie": "login=ada; Path=/"}))
        return add_token

    async with browsing(call(ask_user, question="Who?"), tokens=True, around=proxy) as (client, open):
        tab = await open("/login")
        home = tab.page.url.replace("/login", "/ai")
        await tab.page.goto(home)
        await tab.sees("Slow down.")
        await tab.type("Message", "Hello")
        await tab.sees("Who?")
        (run,) = await client.list(user="ada")

        # Another port is another origin, and its requests carry the cookie.
        async with kit.serving(HTMLResponse(f'<iframe src="{home}/"></iframe>')) as other:
            await tab.page.goto(str(other.base_url))
            assert await tab.page.frames[1].get_by_text("Perdure").count() == 0
            for mode in ("cors", "no-cors"):
                await tab.page.evaluate(POST_WITH_COOKIE, [f"{home}/runs/{run.id}/cancel", mode])
                assert await answers.get() == 403
        assert (await (await client.get(run.id)).status()).status == "waiting"
