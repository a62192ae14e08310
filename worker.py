"""The app. `python worker.py` hosts its agents until it is stopped."""

from activities.community import rules as community_rules
from activities.deps import lifespan
from activities.stand_in import StandIn
from perdure import App
from workflows.bank_support import bank_support
from workflows.coding import coding
from workflows.community_bot import community_bot
from workflows.event_coordinator import event_coordinator
from workflows.weekly_digest import weekly_digest

app = App(
    agents=[bank_support, coding, community_bot, event_coordinator, weekly_digest],
    lifespan=lifespan,
    hide_tool_data=True,
    keyless=StandIn(community_rules.reply),
)

if __name__ == "__main__":
    app.host()
