"""The app. `python worker.py` hosts its agents until it is stopped."""

from activities.stand_in import StandIn
from perdure import App
from workflows.bank_support import bank_support

app = App(agents=[bank_support], keyless=StandIn())

if __name__ == "__main__":
    app.host()
