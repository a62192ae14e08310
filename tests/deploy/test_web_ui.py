import asyncio
import shutil

import pytest

from perdure import Agent, ask_user
from perdure.testing import call, say

pytestmark = pytest.mark.servers

QUESTION = "Which Mike: <b>Chen</b> or **Rivera**?"
OFFLINE = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


@pytest.mark.timeout(400)
async def test_a_waiting_run_is_read_and_answered_in_temporals_web_ui(perdure):
    from playwright.async_api import async_playwright, expect

    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "This test needs Chromium on PATH."
    agent = Agent("teller", tools=[ask_user])
    script = [call(ask_user, question=QUESTION), lambda request: say(f"Sent to {request.messages[-1].text}.")]
    expect.set_options(timeout=90_000)
    async with perdure.client(agent, model=script) as client, async_playwright() as playwright:
        run = await client.start(agent, "Send $20 to Mike")
        await run.wait()
        browser = await playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
        page = await browser.new_page(viewport={"width": 1500, "height": 1000})
        page.set_default_timeout(90_000)
        await page.goto(run.url)

        await page.get_by_role("tab", name="User Metadata").click()
        details = page.frame_locator("iframe[src*=waiting]")
        await expect(details.get_by_text(QUESTION, exact=True)).to_be_visible()
        how = await details.get_by_text("Send the signal").inner_text()
        signal, _, payload = how.removeprefix("Send the signal ").partition(" with ")

        await page.get_by_role("button", name="More Actions").click()
        await page.get_by_role("menuitem", name="Send a Signal").click()
        dialog = page.get_by_role("dialog", name="Send a Signal")
        await dialog.get_by_role("button", name="Select a signal").click()
        await dialog.get_by_role("option", name=signal).click()
        editor = dialog.locator("[contenteditable=true]")
        await editor.fill(payload.replace("your answer", "Chen"))
        await editor.blur()  # it then lays the JSON out, which would move the button from under a click
        await expect(editor.locator(".cm-line")).to_have_count(4)
        await dialog.get_by_role("button", name="Submit").click()

        await expect(dialog).to_be_hidden()

        assert await asyncio.wait_for(run.result(), 90) == "Sent to Chen."
        await page.reload()
        await expect(page.get_by_test_id("workflow-status").first).to_have_text("Completed")
