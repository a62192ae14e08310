"""Who is calling."""

import asyncio
import os
import re
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from ipaddress import ip_address
from typing import Any

import jwt
from fastapi import HTTPException, Request
from fastapi.security.utils import get_authorization_scheme_param

from perdure.errors import SetupError, Unreachable
from perdure.principal import Principal

OPERATOR_SCOPE = "perdure:operator"
SHORTEST_SECRET = 32
ASYMMETRIC = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA")
CLOCK_SKEW = 30


@dataclass(frozen=True)
class Identity:
    """An operator holds every role, reaches every user's runs, and may roll back, resume and resolve them."""

    user: str
    _: KW_ONLY
    operator: bool = False
    roles: Collection[str] = ()
    metadata: Mapping[str, str] = field(default_factory=dict, hash=False)  # for each run that it starts

    def __post_init__(self) -> None:
        roles = [self.roles] if isinstance(self.roles, str) else self.roles
        object.__setattr__(self, "roles", tuple(roles))

    def has_role(self, *roles: str) -> bool:
        """Whether it holds any of these roles."""
        return self.principal.may_use(roles)

    @property
    def principal(self) -> Principal:
        return Principal(operator=self.operator, roles=tuple(self.roles), over_http=True)


Authenticator = Callable[[Request], Awaitable[Identity]]
"""Says who sent a request, or raises an `HTTPException`. It runs before the body is read."""


class _KeyClient(jwt.PyJWKClient):
    """Tells a fault of the identity provider (503) from a fault of the token (401)."""

    def get_signing_keys(self, refresh: bool = False) -> list[jwt.PyJWK]:
        try:
            return super().get_signing_keys(refresh)
        except (jwt.PyJWKClientConnectionError, OSError) as error:
            raise Unreachable(f"The JWKS URL does not answer: {error}") from None
        except (jwt.PyJWTError, ValueError, TypeError, AttributeError) as error:
            raise Unreachable(f"The JWKS URL did not return a JSON set of signing keys: {error}") from None


@dataclass(frozen=True, kw_only=True)
class BearerJWT:
    """Takes tokens signed with a shared `secret`, or with a key listed at `jwks_url`. The user is `sub`."""

    secret: str | None = field(default=None, repr=False)
    jwks_url: str | None = None
    issuer: str | None = None
    audience: str | None = None

    def __post_init__(self) -> None:
        if bool(self.secret) == bool(self.jwks_url):
            raise SetupError(
                "JWTs need either a secret or a JWKS URL (PERDURE_JWT_SECRET, PERDURE_JWT_JWKS_URL)."
            )
        if self.secret and len(self.secret) < SHORTEST_SECRET:
            raise SetupError(
                f"A JWT secret needs {SHORTEST_SECRET} characters or more. Make one: openssl rand -hex 32"
            )
        if self.jwks_url and not self.jwks_url.startswith(("https://", "http://")):
            raise SetupError("The JWKS URL must begin with https:// or http://.")
        if self.jwks_url and not self.audience:
            raise SetupError(
                "A JWKS URL needs an audience (PERDURE_JWT_AUDIENCE), or other services' tokens pass."
            )

    @classmethod
    def from_env(cls) -> "BearerJWT | None":
        names = ("secret", "jwks_url", "issuer", "audience")
        given = {name: value for name in names if (value := os.environ.get(f"PERDURE_JWT_{name.upper()}"))}
        return cls(**given) if given else None

    async def __call__(self, request: Request) -> Identity:
        scheme, token = get_authorization_scheme_param(request.headers.get("authorization"))
        if scheme.lower() != "bearer" or not token:
            raise unauthorized("Send the header Authorization: Bearer TOKEN.")
        if may_be_forged(request):
            raise HTTPException(403, "A page of another origin must send Content-Type: application/json.")
        try:
            claims = jwt.decode(
                token,
                self.secret or (await asyncio.to_thread(self._keys.get_signing_key_from_jwt, token)),
                algorithms=["HS256"] if self.secret else ASYMMETRIC,
                issuer=self.issuer,
                audience=self.audience,
                leeway=CLOCK_SKEW,
                options={"require": ["exp", "sub"]},
            )
        except jwt.PyJWTError as error:
            raise unauthorized(f"The token is not valid: {error}") from None
        return self.identify(claims)

    def identify(self, claims: dict[str, Any]) -> Identity:
        """Override this to read other claims."""
        scopes = claims.get("scope") or claims.get("scp") or ""
        granted = scopes if isinstance(scopes, list) else str(scopes).split()
        roles = claims.get("roles") or []
        roles = [roles] if isinstance(roles, str) else roles
        if not isinstance(roles, list) or not all(isinstance(role, str) for role in roles):
            raise unauthorized("The token's claim `roles` must be a list of strings.")
        return Identity(claims["sub"], operator=OPERATOR_SCOPE in granted, roles=roles)

    @cached_property
    def _keys(self) -> jwt.PyJWKClient:
        return _KeyClient(self.jwks_url or "", timeout=5)


async def this_machine(request: Request) -> Identity:
    """No authentication: any program on this machine is an operator, and names its user in `Perdure-User`."""
    headers, host = request.headers, request.headers.get("host", "")
    is_relayed = any(name in headers for name in ("forwarded", "x-forwarded-for", "x-real-ip"))
    # A web page can reach loopback too: from its own origin, or by pointing its own name at it.
    is_from_a_page = headers.get("origin", f"http://{host}") != f"http://{host}"
    name = re.sub(r":\d+$", "", host).strip("[]")
    is_local = request.client and is_loopback(request.client.host) and is_loopback(name)
    if is_relayed or is_from_a_page or not is_local:
        raise HTTPException(
            403, "Without authentication, only programs on this machine are served. Set PERDURE_JWT_SECRET."
        )
    return Identity(headers.get("perdure-user", "default"), operator=True)


def may_be_forged(request: Request) -> bool:
    """Whether another site's page may have sent it, and a proxy added the token of whoever is signed in.

    A browser asks the server before it sends JSON or a script's own token to another origin, but not
    before it sends a form or a cookie.
    """
    headers = request.headers
    if request.method in ("GET", "HEAD") or not is_cross_origin(request):
        return False
    if headers.get("content-type", "").lower().startswith("application/json"):
        return False
    return "cookie" in headers or headers.get("sec-fetch-mode", "cors") != "cors"


def is_cross_origin(request: Request) -> bool:
    """Browsers send `Sec-Fetch-Site` only over HTTPS and to loopback. Elsewhere only `Origin` tells."""
    if site := request.headers.get("sec-fetch-site"):
        return site in ("cross-site", "same-site")
    origin = request.headers.get("origin")
    return origin is not None and origin.partition("://")[2] != request.headers.get("host")


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def unauthorized(why: str) -> HTTPException:
    return HTTPException(401, why, headers={"www-authenticate": "Bearer"})
