"""The activity `model:NODE`: one call of a subtask's model."""

from perdure.agents.middleware import Middleware
from perdure.engine.activities.actions import halted, save_decision, screen_questions
from perdure.engine.activities.guard import keep_index_current
from perdure.engine.activities.model_chain import ChainedModel
from perdure.engine.activities.model_turn import ModelTurn
from perdure.engine.activities.screening import screen_replies
from perdure.engine.activities.streaming import ReplyEvents
from perdure.engine.payloads import NextActions
from perdure.engine.runtime.step import Step
from perdure.errors import Fail, Halt
from perdure.middleware.cache import ResponseCache
from perdure.middleware.compression import AutoCompression
from perdure.middleware.repair import ReplyRepair
from perdure.models.base import Model
from perdure.models.registry import Wrapper
from perdure.threads import in_thread


async def call_model(step: Step) -> NextActions:
    await step.load()
    await keep_index_current(step)
    try:
        notes = await screen_replies(step)
        turn = await step.decide(lambda: ModelTurn(step, notes))
        model = await _resolve(step, turn)
        stream = ReplyEvents(step, model)
        chain = _chain(step, turn, model, stream)
        response = await stream.saved_during(chain.complete(turn.request))
        decision = await step.decide(lambda: turn.apply_reply(response))
        await screen_questions(step, *(action.question for action in decision.actions))
    except Fail as failure:
        step.update(progress=None, result=step.failure(str(failure)))
        decision = NextActions(state=step.state)
    except Halt as halt:
        decision = halted(step, halt)
    return await save_decision(step, decision)


def _chain(step: Step, turn: ModelTurn, model: Model, stream: ReplyEvents) -> Model:
    """A subtask's call has these beside the middleware that every model call has."""
    agent = turn.agent
    inner: list[Middleware] = [ReplyRepair(turn.request.writes)]
    if agent.cache:
        inner.append(
            ResponseCache(step.store.database, agent.cache, f"{model.name}/{agent.name}/{step.node}")
        )
    return ChainedModel(step, model, [AutoCompression(agent.memory, turn, model, step.node), stream], inner)


async def _resolve(step: Step, turn: ModelTurn) -> Model:
    """Once in a subtask, in a thread: this may import an SDK, ask Ollama or download a model."""
    host, key = step.host, (step.run.uuid, step.state.place, turn.progress.model)
    if (model := host.models.get(key)) is None:
        model = await in_thread(lambda: host.app.model(turn.model, step.run.model))
        if not isinstance(model, Wrapper):  # whose context is known only once its members have been used
            host.models[key] = model
    return model
