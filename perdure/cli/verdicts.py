"""Reading what a person types at an approval."""

import re
import unicodedata

UNCLEAR = "Answer yes or no. A reason may follow a no."

_YES = r"y|yes|yeah|yep|yup|ok|okay|sure|approve|approved|confirm|confirmed|go ahead|do it"
_NO = r"n|no|nope|nah|not|never|don.?t|do not|stop|cancel|deny|denied|refused?|reject(ed)?|declined?"
_GAP = r"[\s,.!]+"
_APPROVES = re.compile(rf"(please{_GAP})?({_YES})({_GAP}({_YES}|please|thanks|thank you))*[\s.!]*")
_REFUSES = re.compile(rf"(please{_GAP})?({_NO})\b(?! (problem|worries|objections?|idea|sure|certain)\b)")


def as_verdict(typed: str) -> str | None:
    """The reply to send: "yes", or a refusal as typed. None if it is neither, as "yes, but half" is."""
    text = unicodedata.normalize("NFKC", typed).strip().casefold()
    return "yes" if _APPROVES.fullmatch(text) else typed if _REFUSES.match(text) else None
