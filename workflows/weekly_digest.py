"""The week's digest: a model writes it, and it is sent unless moderation flags it."""

from activities.community.tools import send_digest, week_digest
from perdure import Agent, Fail, Moderation, Steps, model_call, strategy
from workflows.community_bot import GROUNDED


@model_call(output=str, tools=[week_digest], requires=[week_digest], instructions=GROUNDED)
def write_digest(wishes: str) -> str:
    return f"Write the user a short, friendly digest of the community's week. {wishes}"


moderate_digest = Moderation().node("moderate_digest", str, "output")


@strategy
async def digest(steps: Steps, wishes: str) -> str:
    found = await steps.run(moderate_digest, await steps.run(write_digest, wishes))
    if found.flagged:
        raise Fail(f"The digest was flagged for {', '.join(found.categories)}, and is not sent.")
    await steps.call(send_digest, text=found.input)
    return found.input


weekly_digest = Agent(
    "weekly_digest", strategy=digest, description="Writes the week's digest, and sends it to the user."
)
