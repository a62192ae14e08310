"""Every kind of caller against every route of the OpenAPI document."""

from pydantic import BaseModel

from perdure import Agent, App, Approval, ask_user, write_tool
from perdure.http import Api, BearerJWT, Limits
from perdure.testing import ScriptedModel, call
from tests.http import kit
from tests.http.kit import bearer

CALLERS = {
    "anonymous": {},
    "the run's user": bearer("ada"),
    "another customer": bearer("bob"),
    "staff": bearer("kim", roles=["staff"]),
    "operator": bearer("olga", operator=True),
}

# A 409 shows that the caller was let in, and that the run cannot take this while it waits for an approval.
EVERYONE = (401, 200, 200, 200, 200)
STAFF = (401, 403, 403, 200, 200)
OWNER = (401, 200, 404, 404, 200)
OPERATOR = (401, 403, 403, 403, 200)
OPERATOR_LATER = (401, 403, 403, 403, 409)

AG_UI = {"threadId": "t", "runId": "r", "messages": [{"id": "m", "role": "user", "content": "Hi"}]}
AI_SDK = {"id": "c", "messages": [{"id": "m", "role": "user", "parts": [{"type": "text", "text": "Hi"}]}]}

ROUTES = {
    "GET /caller": (None, EVERYONE),
    "GET /agents": (None, EVERYONE),
    "GET /agents/desk/schema": (None, EVERYONE),
    "GET /agents/office/schema": (None, STAFF),
    "POST /agents/desk/runs": ({"input": "Hi"}, EVERYONE),
    "POST /agents/desk/sessions/{session}/messages": ({"input": "Hi"}, EVERYONE),
    "GET /agents/desk/sessions/{session}/messages": (None, EVERYONE),
    "GET /agents/office/sessions/{session}/messages": (None, STAFF),
    "POST /agents/office/runs": ({"input": "Hi"}, STAFF),
    "POST /agents/office/sessions/{session}/messages": ({"input": "Hi"}, STAFF),
    "GET /agents/desk/a2a/.well-known/agent-card.json": (None, EVERYONE),
    "GET /agents/office/a2a/.well-known/agent-card.json": (None, STAFF),
    "POST /agents/desk/a2a": ({"jsonrpc": "2.0", "id": 1, "method": "ListTasks"}, EVERYONE),
    "POST /agents/office/a2a": ({"jsonrpc": "2.0", "id": 1, "method": "ListTasks"}, STAFF),
    "GET /runs": (None, EVERYONE),
    "GET /approvals": (None, EVERYONE),
    "GET /runs/{id}": (None, OWNER),
    "GET /runs/{id}/events": (None, OWNER),
    "POST /runs/{id}/reply": ({"text": "Any news?"}, OWNER),
    "POST /runs/{id}/approve": ({"question_id": None}, (401, 403, 404, 200, 200)),
    "POST /runs/{id}/signals/{name}": ({"code": "X1"}, (401, 403, 404, 200, 200)),
    "POST /runs/{id}/cancel": (None, OWNER),
    "POST /agents/desk/ag-ui": (AG_UI, EVERYONE),
    "POST /agents/office/ag-ui": (AG_UI, STAFF),
    "POST /agents/desk/ai-sdk": (AI_SDK, EVERYONE),
    "POST /agents/office/ai-sdk": (AI_SDK, STAFF),
    "GET /agents/desk/ai-sdk/{session}/stream": (None, EVERYONE),
    "GET /agents/office/ai-sdk/{session}/stream": (None, STAFF),
    "GET /runs/{id}/details": (None, OPERATOR),
    "GET /runs/{id}/transcript": (None, OPERATOR),
    "POST /runs/{id}/rollback": ({"to": 1, "dry_run": True}, OPERATOR),
    "POST /runs/{id}/undo": (None, OPERATOR_LATER),
    "POST /runs/{id}/resume": (None, OPERATOR_LATER),
    "POST /runs/{id}/resolve": ({"verdict": "done"}, OPERATOR_LATER),
}
ENDS_THE_WAIT = ("POST /runs/{id}/approve", "POST /runs/{id}/cancel")


class Parcel(BaseModel):
    code: str


@write_tool(approval=Approval(by="staff"))
def refund(note: str) -> str:
    """Refund an order."""
    return "refunded"


desk = Agent("desk", tools=[ask_user, refund], signals={Parcel: ["staff"]})
app = App([desk, Agent("office", tools=[refund], roles=["staff"])], hide_tool_data=True)


async def test_each_caller_gets_what_the_table_says_on_every_route(perdure):
    async with perdure.client(app, model=ScriptedModel(then=call(refund, note="INTERNAL"))) as client:
        api = Api(client, authenticate=BearerJWT(secret=kit.SECRET), limits=Limits(rate=100_000))
        async with kit.serving(api.server(), params={"to_end": False, "A2A-Version": "1.0"}) as http:
            paths = (await http.get("/openapi.json")).json()["paths"]
            assert {f"{method.upper()} {path}" for path in paths for method in paths[path]} == ROUTES.keys()

            run = None
            for route, (body, statuses) in ROUTES.items():
                method, path = route.split()
                for (caller, headers), expected in zip(CALLERS.items(), statuses, strict=True):
                    run = run or await (await client.start(desk, "Refund me", user="ada")).wait()
                    sent = body and {key: value or run.question.id for key, value in body.items()}
                    url = path.format(id=run.id, session=path.count("desk"), name="Parcel")
                    response = await http.request(method, url, json=sent, headers=headers)
                    assert response.status_code == expected, f"{caller}: {route}: {response.text}"
                    if caller != "operator" and (caller, route) != ("staff", "GET /approvals"):
                        assert "INTERNAL" not in response.text, f"{caller}: {route}"
                    if caller in ("anonymous", "another customer") and "{id}" not in path:
                        assert run.id not in response.text, f"{caller}: {route}"
                    if route in ENDS_THE_WAIT and expected == 200:
                        run = None
