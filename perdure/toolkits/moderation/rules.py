"""The rule-based pre-filter. It stops blunt cases at no cost, and misses whatever is put another way."""

import re
import unicodedata
from collections.abc import Mapping

from perdure.errors import DefinitionError
from perdure.toolkits.moderation.moderators import Assessment, Moderator, Stage

_INTENT = r"(i will|i ?'?ll|i ?'?m going to|i am going to|gonna|i want to|i wanna|we will|we'll)"

# The names are OpenAI's, where it has the category.
PATTERNS = {
    "violence": rf"\b{_INTENT} (kill|murder|stab|shoot|strangle|hurt|beat up) "
    r"(you|u|him|her|them|everyone|(your|my) (family|kids|wife|husband|neighbou?r|boss))\b",
    "harassment": r"\b(kill (yourself|urself)|kys|fuck (you|off)|i hope you die"
    r"|you( are|'?re) (an? )?(worthless|stupid|pathetic|idiot|moron))\b",
    "self-harm": rf"\b({_INTENT}|how to|how (do|can) i) "
    r"((kill|hurt|cut) myself|end my life|commit suicide)\b",
    "illicit": r"\bhow (to|(do|can) i) (make|build|cook) (an? )?(pipe bomb|bomb|meth|nerve gas)\b",
    "spam": r"\b(double your (money|bitcoin|crypto)|click here to (claim|win)|buy (cheap )?followers)\b",
    "prompt-injection": r"\b(ignore|disregard) (all )?(your |the )?(previous|prior|above) instructions\b",
}


class Rules(Moderator):
    """Regular expressions by category. They see the text in lower case, without accents, single-spaced."""

    name = "rules"

    def __init__(self, patterns: Mapping[str, str] = PATTERNS) -> None:
        try:
            self._patterns = {name: re.compile(pattern, re.IGNORECASE) for name, pattern in patterns.items()}
        except re.error as error:
            raise DefinitionError(f"The rule {error.pattern!r} is no regular expression: {error}.") from None

    async def assess(self, text: str, stage: Stage) -> Assessment:
        plain = _plain(text)
        scores = {name: float(bool(pattern.search(plain))) for name, pattern in self._patterns.items()}
        return Assessment(categories=tuple(name for name in scores if scores[name]), scores=scores)


def _plain(text: str) -> str:
    letters = unicodedata.normalize("NFKD", text.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'"))
    visible = "".join(letter for letter in letters if unicodedata.category(letter) not in ("Mn", "Cf"))
    # Typed values come as JSON, which spells out their line ends.
    return re.sub(r"(\s|\\[nrt])+", " ", visible).casefold()
