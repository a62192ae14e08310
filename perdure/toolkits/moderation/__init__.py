"""Moderation of what enters and leaves a run."""

from perdure.toolkits.moderation.middleware import Moderation, Screened
from perdure.toolkits.moderation.moderators import Assessment, LlamaGuard, Moderator, OpenAIModerator, Stage
from perdure.toolkits.moderation.rules import Rules

__all__ = [
    "Assessment",
    "LlamaGuard",
    "Moderation",
    "Moderator",
    "OpenAIModerator",
    "Rules",
    "Screened",
    "Stage",
]
