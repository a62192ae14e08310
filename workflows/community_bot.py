"""A community bot: moderate the message, recall, answer in a persona, and moderate the answer."""

import re
from dataclasses import dataclass
from datetime import datetime

from activities.community.nodes import (
    Answer,
    Briefing,
    Draft,
    Message,
    PersonaName,
    add_cards,
    blocked,
    delivered,
    invented_events,
    recall,
)
from activities.community.tools import events_nearby, mutual_friends, recent_messages, rsvp, week_digest
from perdure import Agent, Graph, ModelParams, Moderation, Node, model_call, subtask


@dataclass(frozen=True)
class Persona:
    prompt: str
    model: str
    params: ModelParams


PERSONAS: dict[PersonaName, Persona] = {
    "friend": Persona(
        "You are a warm, easy-going neighbour. Be brief, and help people to get out and meet.",
        "smart",
        ModelParams(temperature=0.7, max_tokens=2000),
    ),
    "writer": Persona(
        "You write posts, invitations and announcements for members. Give finished text, in their voice.",
        "reasoning",
        ModelParams(temperature=1.0, max_tokens=8000, effort="medium"),
    ),
    "support": Persona(
        "You are the community's help desk. Be calm and exact, give steps, and say what you cannot do.",
        "smart",
        ModelParams(temperature=0.1, max_tokens=4000, effort="low"),
    ),
}
GROUNDED = (
    "Take facts about events, people and messages from your tools and the briefing. Never make them up."
)
SMALL_TALK = re.compile(
    r"(?:(?:hi|hello|hey|thanks|thank you|cheers|bye|goodbye|see you|good (?:morning|afternoon|evening|night)"
    r"|how are you|how's it going|what's up|there|again|today|a lot|so much)\b\W*)+",
    re.IGNORECASE,
)


def brief(briefing: Briefing) -> str:
    today = f"It is {datetime.now():%A %d %B %Y, %H:%M}."
    friends = briefing.friends and f"On this week's events and the user's friends:\n{briefing.friends}"
    parts = [today, briefing.memories, friends, f"The user says:\n{briefing.message}"]
    return "\n\n".join(filter(None, parts))


@model_call(output=str, model="fast", params={"max_tokens": 1000})
def small_talk(briefing: Briefing) -> str:
    return f"{PERSONAS[briefing.persona].prompt} Reply in a sentence or two.\n\n{brief(briefing)}"


def speaking_as(name: PersonaName) -> Node[Briefing, Draft]:
    persona = PERSONAS[name]
    return subtask(
        name=name,
        output=Draft,
        tools=[events_nearby, mutual_friends, recent_messages, week_digest, rsvp],
        instructions=f"{persona.prompt} {GROUNDED}",
        model=persona.model,
        params=persona.params,
        validator=invented_events,
    )(brief)


friend, writer, support = map(speaking_as, PERSONAS)

moderation = Moderation()  # the rule-based pre-filter, and then a model if one is set up
moderate_message = moderation.node("moderate_message", Message, "input", text=lambda said: said.message)
moderate_answer = moderation.node("moderate_answer", Answer, "output", text=lambda answer: answer.text)

chat = Graph("chat", input=Message, output=Answer)
chat.add(
    chat.start >> moderate_message,
    moderate_message.when(lambda m: m.flagged).map(lambda m: blocked("Your message", m)) >> chat.finish,
    moderate_message.otherwise().map(lambda m: m.input) >> recall,
    recall.when(lambda b: bool(SMALL_TALK.fullmatch(b.message))) >> small_talk,
    recall.when(lambda b: b.persona == "writer") >> writer >> add_cards,
    recall.when(lambda b: b.persona == "support") >> support >> add_cards,
    recall.otherwise() >> friend >> add_cards >> moderate_answer,
    small_talk.map(lambda text: Answer(text=text)) >> moderate_answer,
    moderate_answer.when(lambda m: m.flagged).map(lambda m: blocked("My answer", m)) >> chat.finish,
    moderate_answer.otherwise().map(delivered) >> chat.finish,
)

community_bot = Agent(
    "community_bot",
    strategy=chat,
    description="Finds events, friends and news in the community, and takes RSVPs.",
    moderation=Moderation(on=["reply"]),  # a message that arrives in mid-run passes no node
    max_steps=30,
)
