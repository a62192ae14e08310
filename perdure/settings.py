"""Perdure's own settings. Temporal and the model providers read their usual variables themselves."""

import logging
import os
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Annotated, Self

from dotenv import load_dotenv
from pydantic import AfterValidator, Field, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from perdure.errors import SetupError
from perdure.text import explain

PREFIX = "PERDURE_"
# The variables that are read elsewhere than in `Settings`.
OTHER_VARIABLES = (
    "MODEL_FAST", "MODEL_SMART", "MODEL_REASONING", "MAX_REQUESTS", "MODERATION", "EMBEDDINGS", "CACHE",
    "COMMAND", "JWT_SECRET", "JWT_JWKS_URL", "JWT_AUDIENCE", "JWT_ISSUER", "HTTP_BODY", "HTTP_RATE",
    "HTTP_STREAMS",
)  # fmt: skip


def load_env_file() -> None:
    """Add the variables of `.env` in the current folder to those that are set."""
    try:
        load_dotenv(".env", encoding="utf-8-sig")
    except UnicodeEncodeError:
        raise SetupError(
            ".env has letters that this locale lacks. Use a UTF-8 locale, or set PYTHONUTF8=1."
        ) from None
    except (OSError, ValueError) as error:
        raise SetupError(f".env cannot be read as UTF-8 text ({error}). Save it so, or move it.") from None


class Variables(BaseSettings):
    """Fields that are also environment variables. One that is empty counts as unset."""

    model_config = SettingsConfigDict(env_ignore_empty=True, frozen=True)

    @classmethod
    def load(cls) -> Self:
        for name in os.environ:
            if name.upper().startswith(PREFIX):
                _warn_if_misspelt(name)
        try:
            return cls()
        except ValidationError as error:
            prefix = cls.model_config["env_prefix"]
            names = ", ".join(
                f"{prefix}{name}".upper() for each in error.errors() for name in each["loc"][:1]
            )
            raise SetupError(f"{names or f'A {prefix} variable'} is wrong: {explain(error)}") from None


class Settings(Variables):
    """Each field is also an environment variable: `home` is `PERDURE_HOME`."""

    model_config = SettingsConfigDict(env_prefix="PERDURE_")

    home: Annotated[Path, AfterValidator(Path.expanduser)] = Path(".perdure")  # no shell reads `.env`
    database_url: str | None = Field(default=None, repr=False)
    task_queue: str = "perdure"
    model: str | None = None
    shutdown_grace: float = Field(default=30, ge=0)
    model_slots: int = Field(default=1000, ge=1, le=100_000)
    tool_slots: int = Field(default=500, ge=1, le=100_000)
    undo_slots: int = Field(default=100, ge=1, le=100_000)
    heartbeat_interval: float = Field(default=0.75, ge=0.75, le=60)
    history_events: int = Field(default=2000, ge=10, le=20_000)
    session_idle: float = Field(default=600, gt=0)
    retention_days: float | None = Field(default=None, gt=0, le=10_000)
    ui_url: str | None = None
    previews: bool = True
    health_port: int | None = Field(default=None, ge=1, le=65535)
    health_host: str = "127.0.0.1"
    metrics_port: int | None = Field(default=None, ge=1, le=65535)
    log_level: str = Field(default="info", pattern="(?i)^(debug|info|warning|error|critical)$")

    @property
    def store_url(self) -> str:
        return self.database_url or f"sqlite:///{self.home.resolve() / 'store.db'}"


@cache
def _warn_if_misspelt(variable: str) -> None:
    """A name that is near no setting is left alone: Kubernetes makes several for a service called perdure."""
    name = variable.upper().removeprefix(PREFIX)
    known = [*map(str.upper, Settings.model_fields), *OTHER_VARIABLES]
    if name not in known and not name.startswith("MAX_REQUESTS_"):
        for nearest in get_close_matches(name, known, 1, cutoff=0.65):
            logging.getLogger("perdure").warning(
                "%s is not a setting, and is ignored. Did you mean %s%s?", variable, PREFIX, nearest
            )
