"""The clerk for a worker process, with traps around the engine's own steps too."""

from perdure.engine.activities.dispatch import ACTIVITIES
from tests.engine.durability.clerk import app
from tests.engine.durability.world import trapped

__all__ = ["app"]

ACTIVITIES.update({name: trapped(name, activity) for name, activity in ACTIVITIES.items()})
