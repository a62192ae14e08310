"""Checks a setup. It starts no server, and calls a model only with `--call`."""

from __future__ import annotations

import os
import platform
import re
from collections.abc import AsyncIterator
from contextlib import suppress
from importlib import metadata
from typing import TYPE_CHECKING, Literal

from perdure.cli import connection, screen, workers
from perdure.cli.invocation import Exit, command, invocation, load_app
from perdure.errors import PerdureError, install_command
from perdure.redaction import redact
from perdure.threads import in_thread

if TYPE_CHECKING:
    from perdure.app import App

Finding = tuple[Literal["ok", "note", "FAIL"], str, str]

STYLES = {"ok": "green", "note": "yellow", "FAIL": "bold red"}


async def doctor(*, call: bool = False) -> Exit:
    """
    Args:
        call: Also make one small tool-calling request to each model, to try its key, name and parameters.
    """
    failed = False
    async for verdict, subject, text in _findings(call):
        screen.say((f"{verdict:6}", STYLES[verdict]), (f"{subject:12}", "bold"), redact(text))
        failed |= verdict == "FAIL"
    return Exit.FAILED if failed else Exit.OK


async def _findings(call: bool) -> AsyncIterator[Finding]:
    yield "ok", "Python", f"{platform.python_version()}, with Perdure {metadata.version('perdure')}"
    yield "ok", "Extras", _extras()
    try:
        app = load_app()
        home = app.settings.home.resolve()
    except PerdureError as error:
        yield "FAIL", "App", str(error)
        return
    yield (
        "ok",
        "App",
        f"{invocation.get().spec} has {', '.join(app.agents) or 'no agents'}; its home is {home}",
    )
    for subject, check in {
        "Store": _store(app),
        "Temporal": _temporal(app),
        "Models": _models(app, call),
    }.items():
        try:
            async for finding in check:
                yield finding
        except PerdureError as error:
            yield "FAIL", subject, str(error)


def _extras() -> str:
    extras = sorted(set(metadata.metadata("perdure").get_all("Provides-Extra", [])) - {"all", "dev"})
    installed = [extra for extra in extras if _is_installed("perdure", extra)]
    others = ",".join(extra for extra in extras if extra not in installed)
    return (", ".join(installed) or "none") + (f"; for more: {install_command(others)}" if others else "")


def _is_installed(package: str, extra: str) -> bool:
    try:
        requirements = metadata.requires(package) or ()
    except metadata.PackageNotFoundError:
        return False
    of_extra = (
        re.match(rf"""([\w.-]+)\[?([\w-]*).*extra == ['"]{extra}['"]""", each) for each in requirements
    )
    return all(_is_installed(*match.groups()) for match in of_extra if match)


async def _store(app: App) -> AsyncIterator[Finding]:
    await in_thread(lambda: app.store.runs.get(""))
    yield "ok", "Store", str(app.store.database)


def _is_embedded() -> bool:
    from temporalio.envconfig import ClientConfig

    with suppress(OSError, RuntimeError, ValueError):  # connecting will explain it
        return not ClientConfig.load_client_connect_config().get("target_host")
    return False


async def _temporal(app: App) -> AsyncIterator[Finding]:
    from perdure.embedded.temporal import SEARCH_ATTRIBUTES, EmbeddedTemporal
    from perdure.engine.connection import search_attributes

    if _is_embedded() and not EmbeddedTemporal(app.settings.home).status():
        yield "ok", "Temporal", "embedded, and not running; the first command that needs it starts it"
        return
    client = await connection.connect()
    polling, queue = await workers.polling(client.connection), app.settings.task_queue
    address, namespace = client.temporal.service_client.config.target_host, client.temporal.namespace
    kind = "embedded, " if client.is_embedded else ""
    yield "ok", "Temporal", f"{kind}at {address}, namespace {namespace}; Web UI at {client.ui_url}"
    if polling:
        yield "ok", "Workers", f"on the queue {queue}: {', '.join(polling)}"
    elif client.is_embedded:
        yield "ok", "Workers", f"none on the queue {queue}; a command that follows a run hosts its own"
    else:
        yield (
            "note",
            "Workers",
            f"none on the queue {queue}, so runs will wait. Start one: {command('worker')}",
        )
    known = await search_attributes(client.temporal)
    if missing := [name for name in SEARCH_ATTRIBUTES if name not in known]:
        options = " ".join(f"--name {name} --type Keyword" for name in missing)
        how = f"temporal operator search-attribute create --namespace {namespace} {options}"
        yield "note", "Attributes", f"the Web UI cannot filter runs by {', '.join(missing)}. Add them: {how}"
    else:
        yield "ok", "Attributes", ", ".join(SEARCH_ATTRIBUTES)


async def _models(app: App, call: bool) -> AsyncIterator[Finding]:
    from perdure.models.registry import check_name
    from perdure.models.roles import HOW_TO_GET_A_MODEL, ROLES, available_roles

    keys = sorted(name for name, value in os.environ.items() if name.endswith("_API_KEY") and value.strip())
    untried = f"set, but not tried: {', '.join(keys)}. To try them: {command('doctor --call')}"
    yield "ok", "Keys", "none set" if not keys else f"set: {', '.join(keys)}" if call else untried
    roles = {**await in_thread(available_roles), **app.models}
    if unfilled := [role for role in ROLES if not (app.settings.model or role in roles)]:
        meaning = f"{app.keyless.name}, the app's model for when there is no key" if app.keyless else "none"
        yield "note", "Models", f"{', '.join(unfilled)}: {meaning}. {HOW_TO_GET_A_MODEL}"
    for role, model in (
        {"every role (PERDURE_MODEL)": app.settings.model} if app.settings.model else roles
    ).items():
        if isinstance(model, str) and model not in app.models:
            check_name(model)
        yield "ok", "Models", f"{role}: {model if isinstance(model, str) else model.name}"
    if call:
        from perdure.cli.model_check import call_models

        async for verdict, text in call_models(app):
            yield verdict, "Call", text
