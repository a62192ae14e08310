"""Arranging an outing: a planner, with no model, finds the steps that are still needed."""

from activities.community.outings import Outing, choose_event, find_friends
from activities.community.tools import invite_friends, rsvp
from perdure import Agent, GoalPlanner, Graph, ToolNode

outing = GoalPlanner("outing", state=Outing)
outing.action(choose_event, expect={"chosen": True})
outing.action(find_friends, expect={"friends": []})
outing.action(
    ToolNode(rsvp),
    needs={"an event is chosen": lambda o: o.chosen},
    expect={"going": True},
    input=lambda o: {"event_id": o.event and o.event.id},
    update=lambda o, event: o.model_copy(update={"going": True, "event": event}),
)
outing.action(
    ToolNode(invite_friends),
    needs={
        "the user is going": lambda o: o.going,
        "their friends are known": lambda o: o.friends is not None,
    },
    expect={"invited": True},
    input=lambda o: {"event_id": o.event and o.event.id},
    update=lambda o, _: o.model_copy(update={"invited": True}),
)
outing.goal({"the user is going": lambda o: o.going, "friends are invited": lambda o: o.invited})

coordinate = Graph("coordinate", input=str, output=Outing)
coordinate.add(coordinate.start.map(lambda wish: Outing(wish=wish)) >> outing >> coordinate.finish)

event_coordinator = Agent(
    "event_coordinator",
    strategy=coordinate,
    description="Given an event's name or topic, reserves a place at it and invites the user's friends.",
)
