"""The web page's files. They hold no data, so they need no authentication: the page calls the routes."""

from pathlib import Path

from fastapi import FastAPI
from fastapi.responses import FileResponse
from starlette.types import Receive, Scope, Send

STATIC = Path(__file__).with_name("static")

POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "connect-src 'self'",
    "img-src 'self' data:",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",  # with the next, the browser refuses to parse any text as HTML
    "trusted-types 'none'",
)
HEADERS = {
    "content-security-policy": "; ".join(POLICY),
    "cross-origin-opener-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "x-frame-options": "DENY",
    "cache-control": "no-cache",  # modules of two versions must not mix
}


def add_page(server: FastAPI) -> None:
    """Serve it where no route matches, so that an app's own `/` wins even if it is added later."""
    files = {f"/page/{file.name}": file for file in STATIC.iterdir() if file.suffix != ".html"}
    files["/"] = STATIC / "index.html"
    not_found = server.router.default

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        file = files.get(scope["path"].removeprefix(scope.get("root_path", "")))
        is_read = scope.get("method") in ("GET", "HEAD")
        await (FileResponse(file, headers=HEADERS) if file and is_read else not_found)(scope, receive, send)

    server.router.default = serve
