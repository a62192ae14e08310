"""Fixed rules in place of a model. They carry out an order, log what they are shown, and can be broken."""

import asyncio
import random
import re
from contextlib import suppress

from benchmarks.chaos import outside
from perdure.errors import ModelError, ModelUnavailable
from perdure.messages import AssistantMessage
from perdure.models import Model, Response
from perdure.testing import call, finish, say

BAD_KEY, REFUSAL = "The key was revoked", "I will not"
ORDER = re.compile(r"order (r\d+): (.*)")
MARK = re.compile(r"mark-\w+")  # in each of a customer's replies
SLOWEST = 0.3  # seconds
SUBSTITUTES = {"bonus": "credit"}  # the first version of the app has no `bonus`


class RuleBasedModel(Model):
    name = "rule-based"

    async def complete(self, request):
        messages = request.messages
        tasks = [
            n for n, m in enumerate(messages) if _kind(m) in ("task", "message") and ORDER.search(m.text)
        ]
        orders = [ORDER.search(messages[n].text) for n in tasks]
        run, words = orders[-1][1], orders[-1][2].split()
        marks = MARK.findall(" ".join(m.text for m in messages if _kind(m) in ("tool", "message")))
        with outside.calling("model", run, marks=marks, orders=[order[1] for order in orders]):
            await asyncio.sleep(random.uniform(0, SLOWEST))
            with suppress(FileNotFoundError):
                return _broken(outside.path("model").read_text(), run)
            message = _reply(request, run, words, messages[tasks[-1] :])
            if request.stream and message.text:
                request.stream.write(message.text)
            return Response(message=message)


def _kind(message):
    return getattr(message, "kind", message.role)


def _broken(fault, run):
    outside.log("broken", run=run)
    if fault == "model-refusal":
        return Response(message=say(REFUSAL), stop="refusal")
    raise ModelError(BAD_KEY) if fault == "model-bad-key" else ModelUnavailable("The provider is down.")


def _reply(request, run, words, since_order):
    tools = {tool.name: tool for tool in request.tools}
    if "finish" in tools and "steps" in tools["finish"].parameters["properties"]:  # a planner asks
        return say("", finish(steps=words[since_order[0].text.count("[x]") :]))
    done = sum(isinstance(message, AssistantMessage) for message in since_order)
    if done >= len(words) or "delegate" in words[:done] or "pay" not in tools:
        return say("", finish("Done.")) if request.must_call else say("Done.")
    if words[done] == "delegate":
        return say("", call("helper", input=f"order {run}: {' '.join(words[done + 1 :])}"))
    return say("", *(_call(word, tools) for word in words[done].split("+")))


def _call(word, tools):
    match word.split("/"):
        case ["ask"]:
            return call("ask_user", question="Go on?")
        case ["fail"]:
            return call("give_up")
        case ["handoff"]:
            return call("hand_off_to_specialist")
        case [tool, reference, amount]:
            return call(tool if tool in tools else SUBSTITUTES[tool], reference=reference, amount=int(amount))
