"""An app's agents over HTTP: `perdure serve`, or a router in your own FastAPI backend."""

from perdure.errors import missing_extra

try:
    from perdure.http.api import Api
    from perdure.http.auth import Authenticator, BearerJWT, Identity
    from perdure.http.limits import Limits
    from perdure.http.route import Caller, IdempotencyKey
    from perdure.http.schemas import RunView, SessionName
except ModuleNotFoundError as error:
    raise missing_extra("HTTP", "http") from error

__all__ = [
    "Api",
    "Authenticator",
    "BearerJWT",
    "Caller",
    "IdempotencyKey",
    "Identity",
    "Limits",
    "RunView",
    "SessionName",
]
