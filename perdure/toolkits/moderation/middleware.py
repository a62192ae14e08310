"""Moderation in a run: as middleware, or as a node."""

import json
from collections.abc import Callable, Collection, Mapping
from typing import Any, Generic, TypeVar, get_args

from pydantic_core import to_jsonable_python

from perdure.agents.basic_nodes import CodeNode
from perdure.agents.context import Context
from perdure.agents.middleware import Call, CallTool, Gate
from perdure.agents.values import ValueType, shown_text
from perdure.errors import DefinitionError, Fail, ToolError
from perdure.store.content import content_id
from perdure.text import encodable
from perdure.threads import in_thread
from perdure.toolkits.moderation.moderators import Assessment, Moderator, Stage, configured
from perdure.toolkits.moderation.rules import Rules

T = TypeVar("T")

STAGES: tuple[Stage, ...] = get_args(Stage)
PIECE, OVERLAP = 8000, 400
LIMIT = 400_000
RULES_ONLY = (
    "Moderation is only the rule-based pre-filter, which misses all but blunt cases. "
    "For a model, set OPENAI_API_KEY, or PERDURE_MODERATION=ollama with llama-guard3 pulled."
)


class Screened(Assessment, Generic[T]):
    """What a moderation node gives: its input, and how that was judged."""

    input: T
    moderators: tuple[str, ...]


class Moderation(Gate):
    """Asks each moderator in turn until one flags the text. As middleware, that fails the run."""

    withholds = True

    def __init__(
        self,
        *moderators: Moderator,
        thresholds: Mapping[str, float] | None = None,
        on: Collection[Stage] = ("input", "reply", "question", "output"),
    ) -> None:
        """
        Args:
            moderators: By default `Rules()`, then the model that the settings offer.
            thresholds: By category, the score from which a text is flagged, in place of the moderator's own.
            on: What it screens as middleware. A flagged `result` is kept from the model, and the run goes on.
        """
        if not set(on) <= set(STAGES):
            raise DefinitionError(f"Moderation(on=...) takes a list of {', '.join(STAGES)}, not {on!r}.")
        self.moderators = moderators
        self.thresholds = dict(thresholds or {})
        self.on = on

    async def screen(self, ctx: Context, text: str, stage: Stage) -> Screened[str]:
        """Judge a text, and leave an audit record for each moderator that was asked."""
        if len(text) > LIMIT:
            raise Fail(f"The {stage} has {len(text):,} characters, and moderation takes {LIMIT:,} at most.")
        whole, asked = Assessment(), []
        for moderator in self.moderators or await self._defaults(ctx):
            found = await self._assess(moderator, encodable(text), stage)
            verdict = f"flagged for {', '.join(found.categories)}" if found.flagged else "passed"
            data = {"key": content_id(ascii(text)), "stage": stage, **found.model_dump(mode="json")}
            ctx.services.report("moderated", f"{stage} {verdict}", name=moderator.name, data=data)
            whole |= found
            asked.append(moderator.name)
            if found.flagged:
                break
        return Screened[str](**dict(whole), input=text, moderators=tuple(asked))

    def node(
        self, name: str, type: type[T], stage: Stage, *, text: Callable[[T], str] | None = None
    ) -> CodeNode[T, Screened[T]]:
        """A node that leaves the decision to the graph. It judges its whole input, or what `text` picks."""
        if stage not in STAGES:
            raise DefinitionError(f"{name}: its stage is one of {', '.join(STAGES)}, not {stage!r}.")
        value_type = ValueType[T](type, name)

        def whole(value: T) -> str:
            return shown_text(value_type.dump(value))

        async def moderate(ctx: Context, value: Any) -> Any:
            return dict(await self.screen(ctx, (text or whole)(value), stage)) | {"input": value}

        made = CodeNode[T, Screened[T]](
            moderate, name=name, input=type, output=Screened.__class_getitem__(type)
        )
        made.withholds = True
        return made

    async def check_text(self, ctx: Context, text: str, stage: Stage) -> None:
        if stage in self.on and (found := await self.screen(ctx, text, stage)).flagged:
            raise Fail(f"Moderation flagged the {stage} for {', '.join(found.categories)}.")

    async def wrap_tool(self, ctx: Context, call: Call, proceed: CallTool) -> Any:
        if "result" not in self.on:
            return await proceed()
        try:
            result = await proceed()
        except ToolError as refusal:  # the model reads that too
            await self._screen_result(ctx, str(refusal))
            raise
        await self._screen_result(ctx, result)
        return result

    async def _screen_result(self, ctx: Context, result: object) -> None:
        data = to_jsonable_python(result, bytes_mode="base64", serialize_unknown=True)
        text = data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)
        if len(text) > LIMIT:
            raise ToolError(
                f"The result has {len(text):,} characters, and moderation takes {LIMIT:,} at most."
            )
        if (found := await self.screen(ctx, text, "result")).flagged:
            raise ToolError(f"Moderation flagged the result for {', '.join(found.categories)}.")

    async def _defaults(self, ctx: Context) -> list[Moderator]:
        if model := await in_thread(configured):  # which may import an SDK
            return [Rules(), model]
        ctx.services.notice(RULES_ONLY)
        return [Rules()]

    async def _assess(self, moderator: Moderator, text: str, stage: Stage) -> Assessment:
        """A long text goes in pieces that overlap, so that no model cuts off its end."""
        found = Assessment()
        for start in range(0, max(len(text) - OVERLAP, 1), PIECE - OVERLAP):
            found |= await moderator.assess(text[start : start + PIECE], stage)
        own = {name for name in found.categories if name not in self.thresholds or name not in found.scores}
        over = {name for name, least in self.thresholds.items() if found.scores.get(name, -1) >= least}
        return Assessment(categories=tuple(sorted(own | over)), scores=found.scores)
